// Starling post-trains language models with reinforcement learning on a swarm of peers.
package main

import "starling/node/command"

func main() { command.Main() }
