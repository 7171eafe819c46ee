// Package invite reads and writes invitations. An invitation is one word, safe in a shell or a chat, that
// says how to reach a swarm and what it trains on. It comes from a stranger, and can hold no key, path or command.
package invite

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/fxamacker/cbor/v2"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"starling/engine"
	"starling/identity"
	"starling/swarm"
)

// The text is the prefix, the version, a hyphen, and then in base32 a CBOR map and its checksum.
const (
	prefix       = "starling-"
	version      = "1"
	checksumSize = 4
	maxText      = 100 << 10
	maxAddresses = 6       // that are dialled, lest an invitation scan the joiner's network
	maxTokens    = 1 << 20 // as the flag
	maxItems     = 1024    // in any list
)

var (
	encoding   = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	decoder, _ = cbor.DecOptions{
		MaxArrayElements: maxItems, DupMapKey: cbor.DupMapKeyEnforcedAPF, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode()
	modelName   = regexp.MustCompile(`^\w[\w.-]{0,95}(/\w[\w.-]{0,95})?$`)
	fingerprint = regexp.MustCompile(`^([0-9a-f]{16})?$`)

	errMistyped = errors.New("the invitation is mistyped or cut short: copy all of it again")
	errNewer    = errors.New("the invitation is from a newer starling: upgrade this one, or join by a member's address")
)

// An Invitation is a way into a swarm, and a description of its work.
type Invitation struct {
	Name        string        `cbor:"1,keyasint"`
	About       string        `cbor:"2,keyasint,omitempty"`
	Addresses   [][]byte      `cbor:"3,keyasint"`           // multiaddresses
	Fingerprint string        `cbor:"4,keyasint,omitempty"` // of a private swarm's key
	Questions   Questions     `cbor:"5,keyasint,omitempty"`
	Models      []string      `cbor:"6,keyasint,omitempty"` // on the Hub, or the starter; the best first
	Trust       []identity.ID `cbor:"7,keyasint,omitempty"`
	// MaxTokens is the inviter's --max-tokens, if it gave one. An answer that is cut off earns nothing, so it decides rewards.
	MaxTokens uint32 `cbor:"8,keyasint,omitempty"`
}

// Is tells an invitation, even a damaged one, from an address.
func Is(text string) bool {
	text = tidy(text)
	return !strings.Contains(text, "/") && (strings.HasPrefix(text, prefix) || len(text) > 80)
}

// tidy undoes what a chat or a mail does to a long word.
func tidy(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	return strings.Trim(text, "\"'`<>.“”‘’")
}

// String returns the text that Parse reads.
func (v Invitation) String() string {
	body, _ := cbor.Marshal(v) // strings, bytes and numbers always encode
	return seal(version, body)
}

func seal(version string, body []byte) string {
	return prefix + version + "-" + encoding.EncodeToString(slices.Concat(body, checksum(version, body)))
}

func checksum(version string, body []byte) []byte {
	sum := sha256.Sum256(slices.Concat([]byte(prefix+version+"-"), body))
	return sum[:checksumSize]
}

// Parse reads an invitation, and refuses one that holds what none may.
func Parse(text string) (v Invitation, err error) {
	if len(text) > maxText {
		return v, fmt.Errorf("an invitation has at most %d characters", maxText)
	}
	text = tidy(text)
	itsVersion, encoded, _ := strings.Cut(strings.TrimPrefix(text, prefix), "-")
	sealed, _ := encoding.DecodeString(encoded) // the comparison below tells
	body := sealed[:max(len(sealed)-checksumSize, 0)]
	switch whole := seal(itsVersion, body) == text; {
	case !whole && itsVersion != version && strings.HasPrefix(text, prefix):
		return v, errors.New("the invitation is mistyped, or from a newer starling: copy all of it again, or upgrade")
	case !whole:
		return v, errMistyped
	case itsVersion != version:
		return v, errNewer
	}
	err = decoder.Unmarshal(body, &v)
	if errors.As(err, new(*cbor.UnknownFieldError)) { // to pass over it could mean training on the wrong questions
		return Invitation{}, errNewer
	}
	if err == nil {
		err = v.check()
	}
	if err != nil {
		return Invitation{}, fmt.Errorf("the invitation is refused: %w", err)
	}
	return v, nil
}

func (v Invitation) check() error {
	for _, model := range v.Models {
		if !modelName.MatchString(model) {
			return fmt.Errorf("its model %.80q is no name on the Hub", model)
		}
	}
	if v.MaxTokens > maxTokens {
		return fmt.Errorf("its --max-tokens is over %d", maxTokens)
	}
	if !fingerprint.MatchString(v.Fingerprint) {
		return errors.New("its key's fingerprint is malformed")
	}
	if len(v.Join()) == 0 {
		return errors.New("it has no address that this node may dial")
	}
	return errors.Join(swarm.Config{Name: v.Name, About: v.About, Join: v.Join()}.Validate(), v.Questions.check())
}

// Join returns the addresses that are fit to dial. They count as given by the user, so an invitation
// to a swarm elsewhere must not point at this machine's own services, nor any at link-local ones.
func (v Invitation) Join() []string {
	var local, remote []string
	for _, raw := range v.Addresses[:min(len(v.Addresses), maxAddresses)] {
		addr, err := ma.NewMultiaddrBytes(raw)
		if err != nil {
			continue // a newer node may know more transports
		}
		switch ip, err := manet.ToIP(addr); {
		case err != nil && manet.IsPublicAddr(addr), err == nil && ip.IsGlobalUnicast():
			remote = append(remote, addr.String())
		case err == nil && ip.IsLoopback():
			local = append(local, addr.String())
		}
	}
	if len(remote) > 0 {
		return remote
	}
	return local
}

// SetAddresses takes a few of a node's own addresses, of those that it joined through, and of the
// neighbours that it dialled, so that the invitation outlives the node.
func (v *Invitation) SetAddresses(status swarm.Status, joinedThrough []string) {
	const each = 2
	own := slices.DeleteFunc(slices.Clone(status.Addresses), func(a string) bool { return strings.Contains(a, "/quic") })
	if len(own) == 0 {
		own = status.Addresses
	}
	var others []string
	for _, seeds := range []bool{true, false} {
		for _, p := range status.Peers {
			known := slices.ContainsFunc(joinedThrough, func(a string) bool { return strings.HasSuffix(a, p.ID) })
			if p.Seed == seeds && !p.Inbound && !known {
				others = append(others, p.Address+"/p2p/"+p.ID)
			}
		}
	}
	v.Addresses = nil
	for _, list := range [][]string{own, joinedThrough, others} {
		for _, text := range list[:min(len(list), each)] {
			addr, err := ma.NewMultiaddr(strings.TrimSpace(text))
			if err == nil && !slices.ContainsFunc(v.Addresses, func(a []byte) bool { return bytes.Equal(a, addr.Bytes()) }) {
				v.Addresses = append(v.Addresses, addr.Bytes())
			}
		}
	}
}

// Flags returns what an invitation sets for a joiner, by flag, in words for someone who decides whether to join.
func (v Invitation) Flags() map[string][]string {
	flags := v.Questions.flags()
	flags["swarm"], flags["join"], flags["suggest"] = []string{v.Name}, v.Join(), v.Models
	for _, id := range v.Trust {
		flags["trust"] = append(flags["trust"], id.String())
	}
	if v.MaxTokens > 0 {
		flags["max-tokens"] = []string{fmt.Sprint(v.MaxTokens)}
	}
	if v.Fingerprint != "" {
		flags["swarm-key"] = []string{"your copy of the key with fingerprint " + v.Fingerprint}
	}
	maps.DeleteFunc(flags, func(_ string, values []string) bool { return len(values) == 0 || values[0] == "" })
	return flags
}

// IsModelName reports whether a model can be suggested, and names no folder here.
func IsModelName(model string) bool {
	_, err := os.Lstat(model)
	return modelName.MatchString(model) && (err != nil || model == engine.Starter)
}
