// Package hostile holds only tests: whole nodes, on loopback, among peers that
// misbehave. The peers have their own code for the wire formats, as a stranger would.
package hostile
