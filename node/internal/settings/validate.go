package settings

import (
	"errors"
	"fmt"
	"slices"

	"starling/swarm"
)

// ErrInvalid matches errors about a value that no node could accept. A command ends with exit status 2 for them.
var ErrInvalid = errors.New("invalid configuration")

// invalid matches ErrInvalid without adding its words to the message.
type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }
func (e invalid) Unwrap() error      { return e.error }

// Invalidf is fmt.Errorf for an error that matches ErrInvalid.
func Invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

// checkValues reports a setting that is wrong whatever the others are.
func (c Config) checkValues() error {
	for _, s := range All(&c).Given() {
		if err := s.check(); err != nil {
			return Invalidf("--%s is %s but %w", s.Name, s.Value, err)
		}
	}
	return nil
}

// Validate reports the first mistake in a whole run that shows without loading a model.
func (s Config) Validate() error {
	switch err, listens := s.checkValues(), valueOr(s.Local, 1) == 0; {
	case err != nil:
		return err
	case listens && valueOr(s.External, 1) == 0:
		return Invalidf("--local and --external are both 0, which leaves nothing to train on: raise one")
	case listens && s.Swarm == nil:
		return Invalidf("with --local 0 a node learns from peers alone, and this one has no swarm: add --join, or raise --local")
	case s.SupervisedOnly && s.SupervisedSteps == 0:
		return Invalidf("--rounds 0 takes supervised steps alone, and there are none: give --supervised-steps, or leave out --rounds for no limit")
	case s.SupervisedOnly && s.Rounds > 0:
		return Invalidf("SupervisedOnly allows no round, and Rounds is %d: set one of them", s.Rounds)
	case s.RateSchedule != "" && s.RateSchedule != "constant" && s.Rounds == 0:
		return Invalidf("--lr-schedule %s ends at the last round: give a --rounds that is still to come, or --lr-schedule constant", s.RateSchedule)
	case s.Endpoint == "" && s.SendRows:
		return Invalidf("--send-rows is for a model behind an endpoint: give --endpoint URL")
	case s.Swarm == nil:
		return nil
	case s.PeerQuestions && s.Key == nil:
		return Invalidf("--peer-questions trusts peers' answers, so it needs a private swarm: add --swarm-key")
	}
	for _, author := range s.Allow {
		if slices.Contains(s.Block, author) {
			return Invalidf("both --allow and --block name %s: leave one out", author)
		}
	}
	if err := s.checkTrust(); err != nil {
		return err
	}
	if err := s.Network().Validate(); err != nil {
		return invalid{err}
	}
	return nil
}

// Network returns the part of the settings that the swarm package takes.
func (s *Swarm) Network() swarm.Config {
	return swarm.Config{
		Name: s.Name, SwarmKey: s.Key, Listen: s.Listen, Advertise: s.Advertise, Join: s.Join,
		Public: s.Public, Bootstrap: s.Bootstrap, LAN: s.LAN, MaxBandwidth: s.MaxBandwidth, About: s.About, List: s.List,
	}
}
