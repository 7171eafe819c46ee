package cli

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/settings"
)

const modelHelp = "`MODEL`: starter, a Hugging Face name, or a folder"

// addFlags adds rows of the table of settings, under a title in the help.
func addFlags(flags *pflag.FlagSet, title string, rows ...settings.Table) {
	table := slices.Concat(rows...)
	table.AddFlags(flags)
	fileUnder(flags, title, table.Names()...)
}

// addDecodingFlags adds the flags that say how a model in use picks its tokens.
func addDecodingFlags(flags *pflag.FlagSet, d *model.Decoding) {
	flags.Var(settings.Tokens(&d.MaxTokens), "max-tokens", "longest completion")
	flags.Var(settings.Temperature(&d.Temperature), "temperature", "sampling temperature (default: as in training)")
	flags.BoolVar(&d.Greedy, "greedy", false, "always take the likeliest token")
	flags.Var(settings.Seed(&d.Seed), "seed", "random seed")
}

// addSourceFlags adds the flags that name a model to use: a starting model, or what a home has trained.
func addSourceFlags(flags *pflag.FlagSet) *model.Source {
	var source model.Source
	flags.StringVar(&source.Model.Name, "model", "", "an untrained "+modelHelp+" (default: what --home has trained)")
	addHomeFlag(flags, &source.Home)
	flags.BoolVar(&source.Best, "best", false, "use the home's best checkpoint by held-out reward, not its newest")
	flags.BoolVar(&source.Newest, "newest", false, "use the newest checkpoint even after a collapse, when the best is used")
	addFlags(flags, "Device", settings.DeviceRows(&source.Model))
	return &source
}

// openModel loads the model that the flags of addSourceFlags name. Close it after use.
func (a *app) openModel(cmd *cobra.Command, source *model.Source) (*model.Model, error) {
	s, err := a.chooseModel(cmd, source)
	if err != nil {
		return nil, err
	}
	return model.Open(cmd.Context(), s)
}

// chooseModel settles whether the flags of addSourceFlags mean a starting model or a home's.
func (a *app) chooseModel(cmd *cobra.Command, source *model.Source) (model.Source, error) {
	s := *source
	s.Log, s.Model.Progress = a.log, a.downloads()
	_, err := os.Stat(home.At(s.Home).Key())
	switch hasNode, typed := err == nil, configure.OnCommandLine(cmd.Flags(), "model"); {
	case !typed && (hasNode || s.Best):
		// A model in the file or the environment is what the node started from. The user wants what it became.
		s.Model.Name = ""
	case typed && s.Best:
		return s, usagef("--best picks among a home's checkpoints; use it with --home, not --model")
	case typed && hasNode && configure.OnCommandLine(cmd.Flags(), "home"):
		a.log.Warn("using the untrained --model; leave it out for what --home has trained")
	}
	return s, nil
}

// addHomeFlag adds --home.
func addHomeFlag(flags *pflag.FlagSet, home *string) {
	path := settings.Path(home, "DIR")
	if err := path.Set("~/.starling"); err != nil {
		*home = ".starling" // a service may have no $HOME
	}
	flags.VarPF(path, "home", "", "the node's key, checkpoints, groups and metrics").DefValue = "~/.starling"
}
