package doctor

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const patience = 5 * time.Second

func checkNetwork() Check {
	addresses, err := manet.InterfaceMultiaddrs()
	if err != nil {
		return problem("Network", "the interfaces cannot be listed: %v", err)
	}
	return describeAddresses(addresses)
}

func describeAddresses(addresses []multiaddr.Multiaddr) Check {
	var public, private []string
	for _, address := range addresses {
		ip, err := manet.ToIP(address)
		switch {
		case err != nil || !ip.IsGlobalUnicast():
		case manet.IsPublicAddr(address):
			public = append(public, ip.String())
		default:
			private = append(private, ip.String())
		}
	}
	switch {
	case len(public) > 0:
		return fine("Network", "%s: public, so any peer can dial in unless a firewall stops it", strings.Join(public, ", "))
	case len(private) > 0:
		return fine("Network", "%s: private, so a node dials out to peers elsewhere, which is all it needs", strings.Join(private, ", "))
	}
	return fine("Network", "loopback only: enough for a testnet or a lone node")
}

// checkHub sends no token, and takes any answer but a server's error as a sign of life.
func checkHub(ctx context.Context) Check {
	for _, name := range []string{"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"} {
		if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(os.Getenv(name))) {
			return fine("Model hub", "not tried, because %s is set: only cached models and folders load", name)
		}
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" {
		return problem("Model hub", "HF_ENDPOINT must be a URL such as https://huggingface.co")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request := &http.Request{Method: http.MethodHead, URL: endpoint, Header: http.Header{}}
	response, err := http.DefaultTransport.RoundTrip(request.WithContext(ctx))
	const fix = "check HF_ENDPOINT and any proxy, or give --model a folder"
	if err != nil {
		return problem("Model hub", "%s does not answer (%v); %s", endpoint.Host, err, fix)
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return problem("Model hub", "%s answers with HTTP %d; %s", endpoint.Host, response.StatusCode, fix)
	}
	return fine("Model hub", "%s answers", endpoint.Host)
}

// checkPeer only opens a TCP connection: it joins no swarm.
func checkPeer(ctx context.Context, peer string) Check {
	address, err := multiaddr.NewMultiaddr(peer)
	if err != nil {
		return problem("Peer", "%q is not an address; use one that `starling status` prints", peer)
	}
	network, hostAndPort, err := manet.DialArgs(address)
	if err != nil || !strings.HasPrefix(network, "tcp") {
		return fine("Peer", "%s not tried: only an address with /tcp/ can be", peer)
	}
	connection, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, hostAndPort)
	if err != nil {
		return problem("Peer", "%s does not answer (%v); check that it runs, and that its port is open", hostAndPort, err)
	}
	_ = connection.Close()
	return fine("Peer", "%s accepts connections", hostAndPort)
}
