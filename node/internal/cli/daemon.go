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
	"starling/node/internal/daemon"
	"starling/node/internal/report"
	"starling/node/internal/serve"
	"starling/node/internal/settings"
)

// service is what node, teach and seed share: a home, a place in a swarm, and an API.
type service struct {
	config settings.Config
	swarm  settings.Swarm
	api    serve.Config
}

func (d *service) addFlags(flags *pflag.FlagSet) {
	addHomeFlag(flags, &d.config.Home)
	addAPIFlags(flags, &d.api)
	addFlags(flags, "Swarm", settings.SwarmRows(&d.swarm), settings.InvitationRows(&d.swarm))
}

func addAPIFlags(flags *pflag.FlagSet, c *serve.Config) {
	addFlags(flags, "API and dashboard", settings.Table{
		{Name: "api", Value: settings.Text(&c.Address, "HOST:PORT"), Help: "listen on HOST:PORT", Default: "a free port on loopback"},
		{Name: "api-token", Value: settings.Text(&c.Token, "TOKEN"), Help: "a TOKEN that every request must carry; needed beyond loopback"},
		{Name: "api-host", Value: settings.Words(&c.Hosts, "NAME"), Help: "another NAME by which requests may reach this machine (repeatable)"},
	})
}

// runDaemon opens a node, serves its API, and runs it until it is done or signalled.
func (a *app) runDaemon(cmd *cobra.Command, d *service, open func(context.Context, settings.Config) (*daemon.Node, error)) (err error) {
	outliveLog()
	abortOnCrash()
	c := d.config
	c.Log, c.Model.Progress, c.OnRound = a.log, a.downloads(), a.logRounds()
	d.api.Home, d.api.Log = c.Home, a.log

	api, err := serve.Listen(d.api)
	if err != nil {
		return err
	}
	n, err := open(cmd.Context(), c)
	if err != nil {
		return errors.Join(err, api.Close())
	}
	api.Serve(n)
	a.notef("Dashboard: %s", api.URL())
	a.invite(n.Status())
	stopNotice := context.AfterFunc(cmd.Context(), func() { a.log.Info("stopping; a second signal stops at once, without saving") })
	err = n.Run(cmd.Context())
	stopNotice()
	summary := n.Summary()
	if err = errors.Join(err, api.Close(), n.Close()); err != nil {
		return err
	}
	if summary.Teaching != nil {
		return a.report(summary, describeTeaching(*summary.Teaching)+".\n")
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
