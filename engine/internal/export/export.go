// Package export writes a trained model in the formats that other programs load.
package export

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"starling/engine/internal/chat"
	"starling/engine/internal/family"
	"starling/engine/internal/safetensors"
	"starling/engine/internal/tokenizer"
)

// Model is what there is to export. Tensors have transformers' names and layouts.
type Model struct {
	Name      string   // a Hub name or a folder, as the user gave it
	Dirs      []string // where the tokenizer's files are, the starting model's folder last; none for a built-in model
	Config    *family.Model
	Tokenizer *tokenizer.Tokenizer
	Template  *chat.Template // may be nil
	Weights   []safetensors.Tensor
	LoRA      LoRA

	// Empty is F32: reinforcement learning moves weights so little that 16 bits would round much of it away.
	DType DType
	Frame *chat.Frame // nil keeps the template as it is
	Card  string      // Markdown; may be empty

	jinja string         // the chat template that is written
	lead  []chat.Message // that jinja adds to a conversation with no system message, and Template does not
	calls chat.Spelling
}

// Write exports m as "hf", "peft" or "gguf". It replaces nothing but an empty folder, and leaves nothing half written.
func Write(m Model, format, path string) error {
	if path == "" {
		return errors.New("an export needs a path to write to")
	}
	m.DType = cmp.Or(m.DType, F32)
	m, err := m.framed()
	if err := cmp.Or(err, m.DType.check(format)); err != nil {
		return err
	}
	switch format {
	case "hf":
		m.Weights = m.merged()
		return createFolder(path, m.withCard(m.writeFolder))
	case "peft":
		if m.LoRA.Rank == 0 {
			return errors.New("this model was trained in full, so it has no adapter: export it as hf, or train with --lora-rank")
		}
		return createFolder(path, m.withCard(func(dir string) error { return m.writeAdapter(dir, path) }))
	case "gguf":
		m.Weights = m.merged()
		if filepath.Ext(path) == ".gguf" {
			return m.createGGUF(path, strings.TrimSuffix(path, ".gguf")+".md")
		}
		return createFolder(path, func(dir string) error {
			return m.createGGUF(filepath.Join(dir, "model.gguf"), filepath.Join(dir, cardFile))
		})
	}
	return fmt.Errorf("there is no export format %q: choose hf, peft or gguf", format)
}

const cardFile = "README.md"

func (m Model) withCard(fill func(dir string) error) func(dir string) error {
	return func(dir string) error { return errors.Join(fill(dir), m.writeCard(filepath.Join(dir, cardFile))) }
}

func (m Model) writeCard(path string) error {
	if m.Card == "" || path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(m.Card), 0o666)
}

// createFolder has fill write a folder out of sight, and then moves its files to path.
func createFolder(path string, fill func(dir string) error) error {
	removeStaleScratch(path)
	entries, err := os.ReadDir(path)
	if len(entries) > 0 || err != nil && exists(path) {
		return errTaken(path)
	}
	if err != nil {
		return create(path, func(draft string) error {
			if err := os.Mkdir(draft, 0o777); err != nil {
				return err
			}
			return fill(draft)
		})
	}
	// The empty folder stays, since it may be a mount point or the working directory.
	return withScratch(path, func(scratch string) error {
		if err := fill(scratch); err != nil {
			return err
		}
		entries, err := os.ReadDir(scratch)
		for _, entry := range entries {
			err = errors.Join(err, os.Rename(filepath.Join(scratch, entry.Name()), filepath.Join(path, entry.Name())))
		}
		return err
	})
}

// create has write make a file or folder out of sight, and then moves it to path.
func create(path string, write func(draft string) error) error {
	path = filepath.Clean(path)
	if exists(path) {
		return errTaken(path)
	}
	return withScratch(filepath.Dir(path), func(scratch string) error {
		draft := filepath.Join(scratch, filepath.Base(path))
		if err := write(draft); err != nil {
			return err
		}
		return os.Rename(draft, path)
	})
}

const scratchPrefix = ".export-"

// withScratch lends a new folder in parent. It is locked meanwhile, which tells it from one that a killed export left.
func withScratch(parent string, use func(scratch string) error) error {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	removeStaleScratch(parent)
	scratch, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return err
	}
	lock := scratchLock(scratch)
	_ = lock.Lock() // a file system without locks can still be exported to
	return errors.Join(use(scratch), os.RemoveAll(scratch), lock.Close())
}

func scratchLock(scratch string) *flock.Flock { return flock.New(scratch, flock.SetFlag(os.O_RDONLY)) }

// removeStaleScratch does what it can: a folder that stays is reported as being in the way, if it is.
func removeStaleScratch(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		number, ok := strings.CutPrefix(entry.Name(), scratchPrefix)
		if !ok || !entry.IsDir() || strings.Trim(number, "0123456789") != "" {
			continue
		}
		lock := scratchLock(filepath.Join(parent, entry.Name()))
		if stale, _ := lock.TryLock(); stale {
			_ = os.RemoveAll(lock.Path())
		}
		_ = lock.Close()
	}
}

func errTaken(path string) error {
	return fmt.Errorf("%s already exists: remove it, or export to another path", path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
