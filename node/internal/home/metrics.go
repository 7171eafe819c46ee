package home

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
)

const metricsFile = "metrics.jsonl"

// Metrics appends a line for each round or supervised step to metrics.jsonl. Past its limit in bytes, the
// oldest lines make way.
type Metrics struct {
	home        Dir
	file        *os.File
	events      *os.File // for TensorBoard; nil unless Mirror was called
	size, limit int64
}

// MetricsLimit allows a byte for each of a model's parameters, from 2 to 256 MiB.
// Larger models have slower rounds, and checkpoints that dwarf the file.
func MetricsLimit(parameters int64) int64 { return min(max(parameters, 2<<20), 256<<20) }

// OpenMetrics opens metrics.jsonl to go on after so many rounds and supervised steps. Later lines,
// which a crash undid, and a line that it tore are dropped.
func (d Dir) OpenMetrics(round, steps int, limit int64) (*Metrics, error) {
	m := &Metrics{home: d, limit: limit}
	if err := m.open(); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(m.file); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, errors.Join(err, m.Close())
		}
		var entry struct {
			Round int
			Step  int `json:"supervised_step"`
		}
		if err != nil || json.Unmarshal(line, &entry) == nil && (entry.Round > round || entry.Step > steps) {
			break
		}
		m.size += int64(len(line))
	}
	if err := m.file.Truncate(m.size); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// MetricsLines yields the lines of metrics.jsonl, as far as they can be read.
func (d Dir) MetricsLines() iter.Seq[[]byte] {
	text, _ := d.ReadFile(metricsFile)
	return bytes.Lines(text)
}

// KeepMetrics adds any lines of metrics.jsonl to another file, and returns its path if there were some.
// Past the limit in bytes, the oldest lines of that file make way.
func (d Dir) KeepMetrics(limit int64) (path string, err error) {
	lines, _ := d.ReadFile(metricsFile) // OpenMetrics reports a file that cannot be read
	if len(lines) == 0 {
		return "", nil
	}
	const name = "metrics-previous.jsonl"
	earlier, _ := d.ReadFile(name) // most homes have none
	lines = append(earlier, lines...)
	if over := int64(len(lines)) - limit; over > 0 {
		_, lines, _ = bytes.Cut(lines[over-1:], []byte("\n"))
	}
	return d.join(name), d.WriteFile(name, lines)
}

func (m *Metrics) open() (err error) {
	m.file, err = m.home.OpenFile(metricsFile, os.O_RDWR|os.O_CREATE|os.O_APPEND)
	return err
}

// Append adds one whole line, or nothing.
func (m *Metrics) Append(entry any) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	if m.size+int64(len(line)) >= m.limit {
		if err := m.dropOldest(); err != nil {
			return err
		}
	}
	n, err := m.file.Write(append(line, '\n'))
	if err != nil {
		_ = m.file.Truncate(m.size)
		return err
	}
	m.size += int64(n)
	if m.events != nil {
		_, err = m.events.Write(event(line))
	}
	return err
}

// dropOldest rewrites the file at seven eighths of its limit.
func (m *Metrics) dropOldest() error {
	keep := min(m.size, m.limit-m.limit/8)
	tail := bufio.NewReader(io.NewSectionReader(m.file, m.size-keep, keep))
	if _, err := tail.ReadBytes('\n'); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var kept int64
	err := m.home.Replace(metricsFile, func(w io.Writer) (err error) {
		kept, err = tail.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	m.size = kept
	if err := errors.Join(m.file.Close(), m.open()); err != nil || m.events == nil {
		return err
	}
	return m.Mirror()
}

// SyncMetrics makes the lines so far outlast a power cut, if the disk lets it. More may be appended meanwhile.
func (d Dir) SyncMetrics() {
	if file, err := d.OpenFile(metricsFile, os.O_WRONLY); err == nil {
		_, _ = file.Sync(), file.Close()
	}
}

// Close closes the file.
func (m *Metrics) Close() error {
	m.closeEvents()
	return m.file.Close()
}
