package identity

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/pnet"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestIDIsTheLibp2pPeerID(t *testing.T) {
	key := Generate()
	want := must(peer.IDFromPrivateKey(must(crypto.UnmarshalEd25519PrivateKey(key.PrivateKey()))))
	if got := key.ID().Peer(); got != want {
		t.Fatalf("peer ID %s, libp2p says %s", got, want)
	}
	var back ID
	if err := json.Unmarshal(must(json.Marshal(key.ID())), &back); err != nil || back != key.ID() {
		t.Fatalf("round trip gave %s, %v", back, err)
	}
	for _, bad := range []string{"", "alice", want.String()[:40], "QmNnooDu7bfjPFoTZYxMNLWUQJyrVwtbZg5gBMjTezGAJN"} {
		if _, err := ParseID(bad); err == nil {
			t.Errorf("ParseID(%q) succeeded", bad)
		}
	}
}

func TestSignatureBindsKeyAndMessage(t *testing.T) {
	key, message := Generate(), []byte("message")
	signature := key.Sign(message)
	if !key.ID().Verify(message, signature) {
		t.Error("a good signature failed")
	}
	if key.ID().Verify([]byte("massage"), signature) || Generate().ID().Verify(message, signature) || key.ID().Verify(message, signature[:10]) {
		t.Error("a bad signature passed")
	}
}

func TestRacingStartsShareOnePrivateKeyFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "home", "key")
	ids := make([]ID, 8)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() { ids[i] = must(LoadOrCreate(path)).ID() })
	}
	wg.Wait()
	for _, id := range ids {
		if id != ids[0] {
			t.Fatalf("got both %s and %s", id, ids[0])
		}
	}
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %o", mode)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("left %v", files)
	}
	if err := Generate().Save(path); !errors.Is(err, fs.ErrExist) || must(Load(path)).ID() != ids[0] {
		t.Errorf("Save over a key: %v", err)
	}
}

func TestBadKeyFileIsExplainedAndKept(t *testing.T) {
	good := Generate().Export()
	for want, text := range map[string][]byte{
		"not a node key":      GenerateSwarmKey().Export(),
		"starling key import": nil,
		"cut short":           good[:len(good)-9],
		"upgrade":             bytes.Replace(good, []byte("1.0.0"), []byte("2.0.0"), 1),
	} {
		path := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadOrCreate(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if !bytes.Equal(must(os.ReadFile(path)), text) {
			t.Errorf("%s: the file changed", want)
		}
	}
}

func TestKeySurvivesAWindowsEditor(t *testing.T) {
	key := Generate()
	text := "\ufeff" + strings.ReplaceAll(string(key.Export()), "\n", "\r\n")
	if must(ParseKey([]byte(text))).ID() != key.ID() {
		t.Error("another key came back")
	}
}

func TestSwarmKeyFileIsLibp2ps(t *testing.T) {
	key, path := GenerateSwarmKey(), filepath.Join(t.TempDir(), "swarm.key")
	if err := key.Save(path); err != nil {
		t.Fatal(err)
	}
	if [32]byte(must(pnet.DecodeV1PSK(bytes.NewReader(must(os.ReadFile(path)))))) != key.Secret() {
		t.Error("libp2p reads another secret")
	}
	if got := must(LoadSwarmKey(path)).Fingerprint(); got != key.Fingerprint() || got == GenerateSwarmKey().Fingerprint() {
		t.Errorf("fingerprint %s does not identify the key", got)
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	key, swarmKey := Generate(), GenerateSwarmKey()
	for _, verb := range []string{"%v", "%+v", "%#v", "%x"} {
		got := fmt.Sprintf(verb+" "+verb, key, *swarmKey)
		if want := fmt.Sprintf("key of %s swarm key %s", key.ID(), swarmKey.Fingerprint()); got != want {
			t.Errorf("%s printed %s", verb, got)
		}
		if strings.Contains(got, hex.EncodeToString(swarmKey.secret[:4])) {
			t.Errorf("%s printed the secret", verb)
		}
	}
}
