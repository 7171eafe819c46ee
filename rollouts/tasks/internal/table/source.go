package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/klauspost/compress/gzip"

	"starling/rollouts/tasks/internal/scratch"
)

// A source gives a file's bytes, decompressed, as often as they are asked for.
type source struct {
	file    *os.File
	info    fs.FileInfo
	gzipped bool
	piped   scratch.Buffer // what a pipe has given so far, since it gives nothing twice
}

func openSource(path string) (*source, error) {
	file, err := os.Open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	} else if err != nil {
		return nil, err
	}
	s := &source{file: file}
	if s.info, err = file.Stat(); err == nil && s.info.IsDir() {
		err = errors.New("it is a folder; name a file in it")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.gzipped = bytes.HasPrefix(s.head(), []byte{0x1f, 0x8b})
	return s, nil
}

// close reports a file that was written to while it was open, since what was read may mix two versions of it.
func (s *source) close() error {
	now, err := s.file.Stat()
	if err == nil && now.Mode().IsRegular() && (now.Size() != s.info.Size() || !now.ModTime().Equal(s.info.ModTime())) {
		err = errors.New("it changed while it was being read; try again once it is written")
	}
	return errors.Join(err, s.file.Close())
}

// open returns a reader from the start, which fails past MaxBytes. It takes the place of any earlier reader.
func (s *source) open() io.Reader {
	var r io.Reader = io.NewSectionReader(s.file, 0, math.MaxInt64)
	if !s.info.Mode().IsRegular() {
		r = io.MultiReader(io.NewSectionReader(&s.piped, 0, s.piped.Size()), io.TeeReader(s.file, &s.piped))
	}
	if r = (&limited{r, MaxBytes}); s.gzipped {
		r = &limited{&unzipped{compressed: r}, MaxBytes}
	}
	return r
}

// head returns the first bytes. An error in reading them is met again when the rows are read.
func (s *source) head() []byte {
	head, _ := io.ReadAll(io.LimitReader(s.open(), 64))
	return head
}

// whole returns all the bytes for reading in any order.
func (s *source) whole() (r io.ReaderAt, size int64, err error) {
	if s.info.Mode().IsRegular() && !s.gzipped {
		return s.file, s.info.Size(), nil
	}
	if _, err := io.Copy(io.Discard, s.open()); err != nil { // so that nothing is stored of a file that is too large
		return nil, 0, err
	}
	var copied scratch.Buffer
	size, err = io.Copy(&copied, s.open())
	return &copied, size, err
}

type limited struct {
	io.Reader
	left int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, ErrTooLarge
	}
	return n, err
}

type unzipped struct {
	compressed io.Reader
	reader     *gzip.Reader
}

func (u *unzipped) Read(p []byte) (n int, err error) {
	if u.reader == nil {
		u.reader, err = gzip.NewReader(u.compressed)
	}
	if err == nil {
		n, err = u.reader.Read(p)
	}
	if err != nil && err != io.EOF && !errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("its gzip data is damaged or cut short (%v); fetch or compress it again", err)
	}
	return n, err
}

// foreignFormats has advice for the files that begin with these bytes.
var foreignFormats = map[string]string{
	"PK\x03\x04":              "a ZIP archive or an Excel workbook; unpack it, or save it as CSV",
	"\xd0\xcf\x11\xe0":        "an Excel workbook; save it as CSV",
	"\x28\xb5\x2f\xfd":        "compressed with zstd; decompress it",
	"\xfd7zXZ":                "compressed with xz; decompress it",
	"BZh91AY":                 "compressed with bzip2; decompress it",
	"ARROW1":                  "an Arrow file; convert it: pandas.read_feather(FILE).to_parquet('rows.parquet')",
	"\xff\xff\xff\xff":        "an Arrow stream; convert it: datasets.Dataset.from_file(FILE).to_parquet('rows.parquet')",
	"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
	"<!DOCTYPE":               "a web page; download the raw file",
	"<!doctype":               "a web page; download the raw file",
}
