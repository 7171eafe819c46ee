// Package command is the entry point of the starling program. The commands themselves need more
// of a node than an embedder does, so they live among its internal packages.
package command

import "starling/node/internal/cli"

// Main carries out the process's command line, and exits.
func Main() { cli.Main() }
