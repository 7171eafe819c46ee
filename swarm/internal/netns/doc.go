// Package netns tests the starling binary across real routers: Linux network
// namespaces with nftables NAT. Their addresses look public, since NAT traversal
// needs that, but no namespace has a link to the machine's own network.
//
// The tests need root, iproute2 and nftables, and `make test-network` runs them.
package netns
