package table

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// load returns a file's content, decompressed if it is gzipped.
func load(path string) (content []byte, gzipped bool, err error) {
	content, err = readFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil || !bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		return content, false, err
	}
	// Measuring first refuses a decompression bomb without holding it.
	size, err := gunzip(io.Discard, content)
	if err != nil {
		return nil, true, err
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = gunzip(plain, content)
	return plain.Bytes(), true, err
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder; name a file in it")
	case info.Size() > MaxBytes:
		return nil, errTooLarge
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = copyWithinLimit(content, file) // a pipe has no size
	return content.Bytes(), err
}

func gunzip(w io.Writer, compressed []byte) (size int64, err error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		size, err = copyWithinLimit(w, r)
	}
	if err != nil && !errors.Is(err, errTooLarge) {
		err = fmt.Errorf("its gzip data is damaged or cut short (%w); fetch or compress it again", err)
	}
	return size, err
}

func copyWithinLimit(w io.Writer, r io.Reader) (int64, error) {
	size, err := io.Copy(w, io.LimitReader(r, MaxBytes+1))
	if size > MaxBytes {
		return size, errTooLarge
	}
	return size, err
}

var foreignFormats = []struct{ magic, advice string }{
	{"PK\x03\x04", "a ZIP archive or an Excel workbook; unpack it, or save it as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it"},
	{"\xfd7zXZ", "compressed with xz; decompress it"},
	{"BZh91AY", "compressed with bzip2; decompress it"},
	{"ARROW1", "an Arrow file; save it as Parquet"},
	{"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"},
	{"<!DOCTYPE", "a web page; download the raw file"},
	{"<!doctype", "a web page; download the raw file"},
}

func refuseForeign(content []byte) error {
	for _, format := range foreignFormats {
		if bytes.HasPrefix(content, []byte(format.magic)) {
			return errors.New("it is " + format.advice)
		}
	}
	return nil
}
