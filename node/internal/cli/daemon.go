package cli

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/identity"
	"starling/node/internal/cli/internal/settings"
	"starling/node/internal/daemon"
	"starling/node/internal/report"
	"starling/node/internal/serve"
	"starling/swarm"
)

// service is what node and seed share: a home, a place in a swarm, and an API.
type service struct {
	config daemon.Config
	swarm  daemon.SwarmConfig
	api    serve.Config
}

func (d *service) addFlags(flags *pflag.FlagSet) {
	addHomeFlag(flags, &d.config.Home)
	addAPIFlags(flags, &d.api)

	s := &d.swarm
	addSwarmFlags(flags, s)
	defer section(flags, "Swarm")()
	flags.StringVar(&s.About, "about", "", "the swarm's purpose, in a line of `TEXT`, for invitations and visitors")
	flags.BoolVar(&s.List, "list", false, "with --public, have the swarm appear in: starling swarm list")
	flags.StringSliceVar(&s.Suggest, "suggest", nil, "a `MODEL` for the invitation to suggest, the best first (repeatable)")
	flags.BoolVar(&s.ShareData, "share-data", false, "share your --data, and groups on it, even in a swarm with no key")
}

// addSwarmFlags adds the flags that say which swarm, and how to reach it.
func addSwarmFlags(flags *pflag.FlagSet, s *daemon.SwarmConfig) {
	defer section(flags, "Swarm")()
	flags.StringVar(&s.Name, "swarm", swarm.DefaultName, "the swarm's `NAME`")
	flags.StringSliceVar(&s.Join, "join", nil, "an `INVITE`, or the address of any member (repeatable)")
	flags.StringSliceVar(&s.Listen, "listen", nil, "listen on `ADDR`: HOST:PORT or a multiaddress (repeatable; default: every interface)")
	flags.StringSliceVar(&s.Advertise, "advertise", nil, "tell peers to dial `HOST:PORT`, such as a forwarded port (repeatable)")
	flags.Var(pathValue{&s.KeyFile, "FILE"}, "swarm-key", "a private swarm's key, made by: starling key new-swarm")
	flags.BoolVar(&s.LAN, "lan", false, "find members on the local network")
	addPublicFlags(flags, &s.Public, &s.Bootstrap)
	flags.Var(settings.Size(&s.MaxBandwidth), "max-bandwidth", "most bytes a second in each direction, such as 200kB")
}

func addPublicFlags(flags *pflag.FlagSet, public *bool, bootstrap *[]string) {
	flags.BoolVar(public, "public", false, "find members through the public IPFS and BitTorrent DHTs")
	flags.StringSliceVar(bootstrap, "bootstrap", nil, "with --public, enter at `ADDR`: an IPFS node's address, or a BitTorrent node's HOST:PORT (repeatable)")
}

func addAPIFlags(flags *pflag.FlagSet, c *serve.Config) {
	defer section(flags, "API and dashboard")()
	flags.StringVar(&c.Address, "api", "", "listen on `HOST:PORT` (default: a free port on loopback)")
	flags.StringVar(&c.Token, "api-token", "", "a `TOKEN` that every request must carry; needed beyond loopback")
	flags.StringSliceVar(&c.Hosts, "api-host", nil, "another `NAME` by which requests may reach this machine (repeatable)")
}

// runDaemon opens a node, serves its API, and runs it until it is done or signalled.
func (a *app) runDaemon(cmd *cobra.Command, d *service, open func(context.Context, daemon.Config) (*daemon.Node, error)) (err error) {
	outliveLog()
	abortOnCrash()
	if !cmd.Flags().Changed("swarm") { // an invitation or the home may name another
		d.swarm.Name = ""
	}
	c := d.config
	c.Log, c.Model.Progress, c.OnRound, d.api.Log = a.log, a.downloads(), a.logRounds(), a.log

	api, err := listenAPI(d.api, c.Home)
	if err != nil {
		return err
	}
	n, err := open(cmd.Context(), c)
	if err != nil {
		return errors.Join(err, api.Close())
	}
	if err = api.Serve(n); err == nil {
		a.keepPort(api, d.api, c.Home)
		a.notef("Dashboard: %s", api.URL())
		a.invite(n.Status())
		stopNotice := context.AfterFunc(cmd.Context(), func() { a.log.Info("stopping; a second signal stops at once, without saving") })
		err = n.Run(cmd.Context())
		stopNotice()
	}
	summary := n.Summary()
	if err = errors.Join(err, api.Close(), n.Close()); err != nil {
		return err
	}
	if summary.Model == "" {
		return a.report(summary, "")
	}
	return a.report(summary, summaryTable([]report.Summary{summary}))
}

// invite prints the command that others join with. It names a private swarm's key by its fingerprint.
func (a *app) invite(status report.Status) {
	addresses := status.Addresses
	if len(addresses) == 0 {
		return
	}
	command := "starling node --join " + status.Invite
	heading := "Others join with:"
	if strings.HasPrefix(addresses[0], "/ip4/127.") || strings.HasPrefix(addresses[0], "/ip6/::1/") {
		heading = "This node listens only on loopback. Others on this machine join with another --home and:"
	}
	keyFile, _ := status.Settings["swarm_key"].(string)
	if key, err := identity.LoadSwarmKey(keyFile); err == nil {
		command += " --swarm-key " + shellWord(filepath.Base(keyFile)) + "  # the key with fingerprint " + key.Fingerprint()
	}
	a.notef("%s\n  %s", heading, command)
}

var plainWord = regexp.MustCompile(`^[\w./:@+=-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
