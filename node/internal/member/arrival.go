package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"starling/node/internal/home"
	"starling/node/internal/invite"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks/catalog"
	"starling/swarm"
)

// An Arrival is what is left to do about an invitation once the home is locked.
type Arrival struct {
	invite.Invitation
	given      settings.Config // the start, before the invitation was read
	resumed    bool            // that start is one that was interrupted
	downloads  []invite.Download
	picksModel bool
	ownWork    bool // the node was given questions of its own

	// As the home remembers them, for the download.
	listen       []string
	maxBandwidth int64
}

// Accept replaces any invitation among c's addresses with the settings that it stands for. What c
// gives beats them. It touches no network, and changes nothing.
func Accept(c settings.Config, trains bool) (_ settings.Config, _ *Arrival, err error) {
	resumed := false
	if trains { // a seed remembers no flags
		c, resumed, err = resumeJoin(c)
	}
	if c.Swarm == nil || err != nil {
		return c, nil, err
	}
	past, _ := settings.ReadRecord(home.At(c.Home)) // opening the home reports any fault
	s, a := *c.Swarm, &Arrival{ownWork: settings.AsksQuestions(c.Questions), picksModel: trains && !c.Teaches && c.Model.Name == "" && !past.Exists()}
	a.given, a.resumed = c, resumed
	if c.Swarm = &s; !slices.ContainsFunc(s.Join, invite.Is) {
		if s.Public && cmp.Or(s.Name, swarm.DefaultName) == swarm.DefaultName && !past.Exists() && !a.ownWork {
			c.Tasks = []string{commonsTasks}
		}
		return c, nil, nil
	}
	var trusted []string // as the home remembers, unless this start says otherwise
	if before := past.Settings.Swarm; before != nil {
		a.listen, a.maxBandwidth = before.Listen, before.MaxBandwidth
		if len(s.Trust) == 0 && !slices.Contains(c.Forget, "trust") {
			trusted = before.Trust
		}
	}
	_, noPeers := os.Stat(filepath.Join(c.Home, swarm.PeersFile))
	if a.Invitation, err = takeInvitation(&s, past, c.Rejoin, !trains && noPeers == nil); err != nil {
		return c, nil, err
	}
	dir, _ := filepath.Abs(c.Home) // as the home stores paths
	j := invite.Joiner{Given: c.Questions, Forget: slices.Clone(c.Forget), Trains: trains, Dir: filepath.Join(dir, fetchedFolder(&s))}
	returning := past.WasIn(s.Name, s.Key)
	if returning {
		j.Remembered = past.Settings.Questions
	}
	if returning && len(trusted) > 0 || settings.TrustsNobody(trusted) {
		s.Trust = trusted
	}
	if a.downloads, err = a.Questions.Adopt(&j); err != nil {
		return c, nil, err
	}
	if len(a.downloads) > 0 && c.Home == "" {
		return c, nil, settings.Invalidf("the invitation has data files to fetch, so the node needs a home to keep them in")
	}
	if c.Questions, c.Forget = j.Given, append(j.Forget, "about", "suggest"); s.Key == nil {
		c.Forget = append(c.Forget, "swarm-key")
	}
	kept := returning && past.Settings.MaxTokens > 0 // the user may have changed it since joining
	if c.MaxTokens == 0 && !kept && !slices.Contains(c.Forget, "max-tokens") {
		c.MaxTokens = int(a.MaxTokens)
	}
	if trains { // refuse now what would be refused after the download
		_, err = past.Resolve(c, true, 0)
	}
	return c, a, err
}

// The swarm that --public joins has a purpose of its own, so that its members train on the same questions.
const (
	commonsTasks = catalog.Search
	commonsAbout = "Search puzzles, whose solutions are hard to find and easy to check"
)

// takeInvitation completes s from the one invitation among its addresses, and reads its key.
func takeInvitation(s *settings.Swarm, past settings.Record, rejoin, oldSeed bool) (v invite.Invitation, err error) {
	i := slices.IndexFunc(s.Join, invite.Is)
	if v, err = invite.Parse(s.Join[i]); err != nil {
		return v, settings.Invalidf("--join: %w", err)
	}
	if s.Join = slices.Concat(s.Join[:i], v.Join(), s.Join[i+1:]); slices.ContainsFunc(s.Join, invite.Is) {
		return v, settings.Invalidf("--join takes one invitation, since a node is in one swarm")
	}
	s.Name, s.About = cmp.Or(s.Name, v.Name), cmp.Or(s.About, v.About)
	if len(s.Suggest) == 0 {
		s.Suggest = v.Models
	}
	if len(s.Trust) == 0 {
		for _, id := range v.Trust {
			s.Trust = append(s.Trust, id.String())
		}
	}
	// A home that is in the swarm already may have seen its key changed since the invitation was made.
	member := rejoin && past.Settings.Swarm != nil && past.PrivateSwarm == s.Name && v.Fingerprint != ""
	if member && s.Key == nil {
		s.KeyFile = cmp.Or(s.KeyFile, past.Settings.KeyFile)
	}
	if err := s.Complete(); err != nil {
		return v, err
	}
	switch {
	case v.Fingerprint == "" && s.Key != nil:
		err = errors.New("the invitation is to an open swarm, which has no key: leave out --swarm-key")
	case v.Fingerprint != "" && s.Key == nil:
		err = fmt.Errorf("the invitation is to a private swarm: get the key with fingerprint %s from a member, "+
			"and give its file with --swarm-key", v.Fingerprint)
	case s.Key != nil && s.Key.Fingerprint() != v.Fingerprint && !member && !oldSeed:
		err = fmt.Errorf("the invitation is for the key with fingerprint %s, and --swarm-key has %s: "+
			"ask a member for the current key and invitation", v.Fingerprint, s.Key.Fingerprint())
	}
	return v, err
}

// Prepare says what the node is about to download and share, picks its model, and fetches its files.
func (a *Arrival) Prepare(ctx context.Context, h Host, c *settings.Config) error {
	if a == nil {
		return nil
	}
	s := c.Swarm
	h.Log.Info("joining by invitation", "swarm", s.Name, "about", a.About, "private", s.Key != nil,
		"questions", cmp.Or(a.Questions.Summary(), "none named"), "system", c.System)
	h.Log.Info("members will see this node's addresses, its model's name, and its questions and answers; its weights stay here")
	if len(s.Trust) > 0 && !settings.TrustsNobody(s.Trust) {
		h.Log.Info("the node may imitate the own words of trusted authors; --trust none stops that", "trust", s.Trust)
	}
	// Not shared unasked: the invitation may name a private data set, which this user's token opens.
	if s.Key == nil && !s.ShareData && slices.ContainsFunc(c.Data, catalog.IsHubName) {
		h.Log.Warn("in an open swarm, groups on a Hub data set are taken but not given; if its rows are public, add --share-data")
	}
	if a.picksModel {
		c.Model.Name = setup.PickModel(ctx, a.Models, c.Model, h.Log)
	}
	if len(a.downloads) == 0 {
		return nil
	}
	network := s.Network()
	folder, err := h.Home.Folder(".")
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	network.Key, network.Folder, network.Logger = h.Key, folder, h.Log
	network.Visitor, network.List, network.Want = true, false, func([]byte) bool { return false }
	network.MaxBandwidth = cmp.Or(network.MaxBandwidth, a.maxBandwidth)
	if len(network.Listen) == 0 {
		network.Listen = a.listen
	}
	visitor, err := swarm.Join(network)
	if err != nil {
		return err
	}
	defer func() { _ = visitor.Close() }()
	for _, d := range a.downloads {
		h.Log.Info("data comes from members, and this node will serve it in turn", "file", d.Path, "bytes", d.Size)
	}
	for _, d := range a.downloads {
		if err := fetch(ctx, h, s, visitor, d, c.Progress); err != nil {
			return fmt.Errorf("cannot fetch %s from the swarm: %w", filepath.Base(d.Path), err)
		}
	}
	return nil
}

func fetch(ctx context.Context, h Host, s *settings.Swarm, visitor *swarm.Swarm, d invite.Download, progress func(string, int64, int64)) error {
	name := filepath.Base(d.Path)
	folder, err := h.Home.Folder(filepath.Join(fetchedFolder(s), d.CID.String()))
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	return visitor.FetchFile(ctx, d.File, folder, name, func(done int64) {
		if progress != nil {
			progress(name, done, d.Size)
		}
	})
}
