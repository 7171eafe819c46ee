package member

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"starling/node/internal/health"
	"starling/node/internal/invite"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
	"starling/swarm"
)

// An offer is what members can fetch in place of one of the run's data files. The user's own file is never
// served: they get a copy of the rows that this node trains on, which later edits of the file do not touch.
type offer struct {
	name     string
	holds    string // in words
	file     *os.File
	original os.FileInfo // the user's file when it was copied; nil for one that came from the swarm
}

// prepareOffers opens or writes an offer for each of the run's files that may leave the machine.
func (m *Membership) prepareOffers(ctx context.Context) (err error) {
	m.offers = map[string]offer{}
	set := m.Tasks
	own := func(path string) bool {
		return !catalog.IsHubName(path) && !isFetched(path, m.Run.Swarm, m.Home.String())
	}
	if set == nil && m.Sharing.Rows() && slices.ContainsFunc(slices.Concat(m.Run.Data, m.Run.EvalData, m.Run.ValidData), own) {
		if set, err = setup.Questions(ctx, m.Run.Questions, m.Log, nil); err != nil { // a seed reads its questions only for this
			return err
		}
		defer func() { _ = set.Close() }()
	}
	if m.data = judgedData(m.Run.Data, set); !m.Sharing.Rows() {
		return nil
	}
	for _, path := range slices.Concat(m.data, m.Run.EvalData, m.Run.ValidData) {
		if _, offered := m.offers[path]; offered || catalog.IsHubName(path) {
			continue
		}
		o := offer{name: filepath.Base(path), holds: "what this node fetched from the swarm"}
		if isFetched(path, m.Run.Swarm, m.Home.String()) {
			o.file, err = os.Open(path)
		} else {
			o, err = m.copyOf(set, path)
		}
		if err != nil {
			m.Log.Warn("whoever joins will need their own copy of a file that cannot be shared", "file", path, "error", err)
			continue
		}
		m.offers[path] = o
	}
	return nil
}

// judgedData is a run's data without the files that are only imitated. Those are all worked solutions, and no member needs them.
func judgedData(data []string, set *tasks.Set) []string {
	return slices.DeleteFunc(slices.Clone(data), func(path string) bool {
		return set != nil && slices.ContainsFunc(set.Files(), func(f tasks.File) bool { return f.Path == path && f.Unjudged })
	})
}

func (m *Membership) copyOf(set *tasks.Set, path string) (o offer, err error) {
	files := set.Files()
	slices.Reverse(files) // a file that is also given as test questions goes only as those do
	i := slices.IndexFunc(files, func(f tasks.File) bool { return f.Path == path })
	if i < 0 {
		return o, errors.New("it has no rows")
	}
	if o.original, err = os.Stat(path); err != nil {
		return o, err
	}
	if o.file, err = m.namelessFile(); err != nil {
		return o, err
	}
	out := bufio.NewWriter(o.file)
	o.holds, err = files[i].WriteCopy(out)
	if err = cmp.Or(err, out.Flush()); err != nil {
		return o, errors.Join(err, o.file.Close())
	}
	o.name = filepath.Base(path) + invite.CopySuffix
	return o, nil
}

// namelessFile returns a file that is gone once it is closed, so that no copy of the user's rows is left behind.
func (m *Membership) namelessFile() (*os.File, error) {
	if m.Home.None() {
		file, err := os.CreateTemp("", "starling")
		if err != nil {
			return nil, err
		}
		return file, os.Remove(file.Name())
	}
	const name = "copy.unfinished" // which the next start clears away, if this one is killed now
	file, err := m.Home.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return file, m.Home.Remove(name)
}

// serveOffers tells the user what each offer holds, then serves it, and returns the questions for an invitation.
func (m *Membership) serveOffers(s *swarm.Swarm) invite.Questions {
	served := map[string]string{}
	questions := m.Run.Questions
	questions.Data = m.data
	q := invite.Describe(questions, func(path string) (name string, _ swarm.File, ok bool) {
		o, offered := m.offers[path]
		if !offered {
			return "", swarm.File{}, false
		}
		m.Log.Info("whoever has this node's invitation can fetch "+o.holds, "file", path)
		file, err := s.ShareFile(o.file)
		if err != nil {
			m.Log.Warn("whoever joins will need their own copy of a file that cannot be shared", "file", path, "error", err)
			return "", file, false
		}
		served[strings.ToValidUTF8(o.name, "?")] += file.CID.String() // as JSON can keep it
		return o.name, file, true
	})
	m.noteServed(served)
	return q
}

// servedFile holds, in a home, the hashes of the files that its last invitation named.
const servedFile = "invited.json"

// noteServed warns if the invitations that the home gave out before name a file that it no longer serves.
func (m *Membership) noteServed(now map[string]string) {
	var before map[string]string
	_ = m.Home.ReadJSON(servedFile, &before) // without it, only the warning is lost
	if maps.Equal(before, now) {
		return
	}
	for name, hash := range before {
		if now[name] != hash {
			m.Log.Warn("a file that earlier invitations name has changed or is no longer shared, "+
				"so newcomers need a fresh invitation", "file", strings.TrimSuffix(name, invite.CopySuffix))
		}
	}
	_ = m.Home.WriteJSON(servedFile, now)
}

// checkOriginals warns while one of the user's files is no longer what members are given.
func (m *Membership) checkOriginals() {
	for _, path := range slices.Sorted(maps.Keys(m.offers)) {
		was := m.offers[path].original
		if was == nil || !was.Mode().IsRegular() {
			continue
		}
		if now, err := os.Stat(path); err != nil || now.Size() != was.Size() || !now.ModTime().Equal(was.ModTime()) {
			m.Health.Raise(health.DataChanged, "%s has changed or is gone, and the node still trains on and shares the rows that it read: "+
				"restart it to use the file as it is now, and then hand out a fresh invitation", path)
			return
		}
	}
	m.Health.Clear(health.DataChanged)
}
