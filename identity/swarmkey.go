package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// A SwarmKey is the secret that the members of a private swarm share. Nodes
// without it cannot connect to them. Printing one shows only its fingerprint.
type SwarmKey struct {
	secret secret
}

// The format is libp2p's own, so other tools read and write the same files.
var swarmKeyFormat = secretFormat{
	what:    "swarm key",
	kind:    "/key/swarm/psk/",
	version: "1.0.0/",
	fix:     "copy the file from a member, or start a swarm with `starling key new-swarm`",
}

// GenerateSwarmKey returns the key of a new private swarm.
func GenerateSwarmKey() *SwarmKey { return &SwarmKey{secret: randomSecret()} }

// LoadSwarmKey reads a swarm key file.
func LoadSwarmKey(path string) (*SwarmKey, error) {
	secret, err := swarmKeyFormat.load(path)
	if err != nil {
		return nil, err
	}
	return &SwarmKey{secret: secret}, nil
}

// Save writes the key to a new file that only its owner can read. It never
// replaces a file: if path exists, the error matches fs.ErrExist.
func (k *SwarmKey) Save(path string) error { return swarmKeyFormat.save(path, k.Export()) }

// Export returns the secret as text, as a key file holds it.
func (k *SwarmKey) Export() []byte { return swarmKeyFormat.encode(k.secret[:]) }

// Secret returns the pre-shared key itself.
func (k *SwarmKey) Secret() [32]byte { return k.secret }

// Fingerprint returns 16 hexadecimal digits that tell keys apart and are safe
// to show.
func (k *SwarmKey) Fingerprint() string {
	sum := sha256.Sum256(append([]byte("starling swarm key fingerprint\x00"), k.secret[:]...))
	return hex.EncodeToString(sum[:8])
}

// Format keeps the secret out of logs, whatever the verb.
func (k SwarmKey) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "swarm key %s", k.Fingerprint()) }
