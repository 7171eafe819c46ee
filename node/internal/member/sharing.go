package member

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"starling/node/internal/approval"
	"starling/node/internal/settings"
	"starling/node/internal/share"
	"starling/rollouts/tasks/endpoint"
	"starling/swarm"
)

// Sharing returns what a run may send to its swarm, and the approval that a later start will look for.
// given is what this start asked for, and past is what the home remembered.
func Sharing(run, given, past settings.Config, home string) (share.Policy, approval.Approval) {
	if run.Swarm == nil {
		return share.Policy{}, approval.Approval{}
	}
	files, own := slices.Concat(run.Data, run.EvalData, run.ValidData), ownSources(run, home)
	p := share.Policy{Private: run.Key != nil, ShareData: run.ShareData}
	p.Fetched = len(files) > 0 && !slices.ContainsFunc(files, func(path string) bool { return !isFetched(path, run.Swarm, home) })
	if !p.Private && !p.ShareData {
		return p, approval.Approval{}
	}
	needed := approval.Sharing(audience(run.Swarm, home), own)
	givesKey := given.Swarm != nil && (given.Key != nil || given.KeyFile != "")
	switch {
	case needed.Given():
	case given.Swarm != nil && given.ShareData:
	case givesKey && slices.Equal(own, ownSources(settings.Config{Questions: given.Questions, Swarm: run.Swarm}, home)):
	case past.Swarm != nil && approval.Sharing(audience(run.Swarm, home), ownSources(past, home)).Given():
		// The home was as this user left it, so what has changed is their doing.
	default:
		p.Unconfirmed, needed = true, approval.Approval{}
	}
	return p, needed
}

// Sending returns the approval that a teacher needs to put its questions, and its key, to its endpoint, or says how to give
// that. Naming the endpoint is enough, unless the rows are a private swarm's and would leave the machine.
func Sending(run, given settings.Config, home string) (approval.Approval, error) {
	if run.Endpoint == "" {
		return approval.Approval{}, nil
	}
	stored, members := run.Stored(), ""
	sources := slices.DeleteFunc(append(stored.Data, run.Env), func(source string) bool { return source == "" })
	if run.Swarm != nil && len(sources) > 0 {
		members = audience(run.Swarm, home)
	}
	// Rows that came from a private swarm stay its members', even once the teacher has left it.
	private := members != "" && run.Key != nil ||
		slices.ContainsFunc(run.Data, func(path string) bool { return isWithin(path, home, privateFolder) })
	needed := approval.Sending(run.Endpoint, members, sources)
	switch {
	case needed.Given():
	case given.Endpoint == "":
		return needed, settings.Invalidf("%s names the endpoint %q, which you have not given these questions to before: "+
			"if you trust it, give it once with --endpoint", home, run.Endpoint)
	case private && !endpoint.IsLocal(run.Endpoint) && !given.SendRows:
		return needed, settings.Invalidf("the questions of a private swarm would leave this machine for %s: "+
			"if its members agree to that, add --send-rows", run.Endpoint)
	}
	return needed, nil
}

// audience names those who would see what a node shares. A key file of the user's stands for whatever
// key it holds, so that the swarm can change it. One inside the home is no more to be believed than the home.
func audience(s *settings.Swarm, home string) string {
	key := ""
	if s.KeyFile != "" && !isWithin(s.KeyFile, home, ".") {
		key, _ = filepath.Abs(s.KeyFile)
	} else if s.Key != nil {
		key = s.Key.Fingerprint()
	}
	return fmt.Sprintf("swarm %q, key %q, public %t", s.Name, key, s.Public)
}

// ownSources lists a run's files, data sets and environment, but for those that came from its swarm.
func ownSources(s settings.Config, home string) (sources []string) {
	stored := s.Stored()
	for _, source := range slices.Concat(stored.Data, stored.EvalData, stored.ValidData, []string{s.Env}) {
		if source != "" && !isFetched(source, s.Swarm, home) {
			sources = append(sources, source)
		}
	}
	return sources
}

var privateFolder = filepath.Join("data", "private")

// fetchedFolder is where, in a home, the files from a swarm are kept. An open swarm's have a
// folder of their own, since they may be shared there unasked, and must not be anywhere else.
func fetchedFolder(s *settings.Swarm) string {
	if s.Key != nil || s.KeyFile != "" {
		return privateFolder
	}
	return filepath.Join("data", swarm.ID(s.Name, nil))
}

func isFetched(path string, s *settings.Swarm, home string) bool {
	return isWithin(path, home, fetchedFolder(s))
}

// isWithin reports whether a file really lies in a folder of the home, wherever its links and dots lead.
func isWithin(path, home, folder string) bool {
	resolve := func(path string) string {
		path, _ = filepath.EvalSymlinks(path) // empty if there is no such file
		if path != "" {
			path, _ = filepath.Abs(path)
		}
		return path
	}
	return home != "" && resolve(home) != "" && strings.HasPrefix(resolve(path), filepath.Join(resolve(home), folder)+string(filepath.Separator))
}
