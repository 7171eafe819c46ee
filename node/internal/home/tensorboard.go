package home

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/bits"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// eventsPrefix starts the name of the file in which TensorBoard reads what metrics.jsonl holds.
const eventsPrefix = "tensorboard/events.out.tfevents.starling."

// Mirror writes the metrics so far for TensorBoard, in place of any earlier copy, and all later ones as they come.
func (m *Metrics) Mirror() error {
	m.closeEvents()
	for _, earlier := range m.home.Glob(eventsPrefix + "*") {
		_ = m.home.Remove(earlier)
	}
	lines, err := m.home.OpenFile(metricsFile, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = lines.Close() }()
	// A TensorBoard that is running moves on only to a file with a later name.
	if m.events, err = m.home.OpenFile(fmt.Sprint(eventsPrefix, time.Now().UnixNano()), os.O_WRONLY|os.O_CREATE); err != nil {
		return err
	}
	events, scanner := bufio.NewWriter(m.events), bufio.NewScanner(lines)
	scanner.Buffer(nil, 1<<20)
	_, _ = events.Write(record(appendField(nil, 3, []byte("brain.Event:2")))) // Flush reports any failure
	for scanner.Scan() {
		_, _ = events.Write(event(scanner.Bytes()))
	}
	return errors.Join(scanner.Err(), events.Flush())
}

func (m *Metrics) closeEvents() {
	if m.events != nil {
		_ = m.events.Close()
		m.events = nil
	}
}

// event turns a line of metrics into a record of TensorFlow's Event message, with a scalar for each number.
func event(line []byte) []byte {
	var head struct {
		Round uint64
		Step  uint64 `json:"supervised_step"`
		Time  time.Time
	}
	var figures map[string]any
	if json.Unmarshal(line, &head) != nil || json.Unmarshal(line, &figures) != nil {
		return nil
	}
	if head.Step > 0 { // these have charts of their own, over their own steps
		head.Round = head.Step
		figures = map[string]any{"supervised": map[string]any{"loss": figures["loss"], "eval_loss": figures["eval_loss"], "grad_norm": figures["grad_norm"]}}
	}
	delete(figures, "round")
	delete(figures, "version")
	if figures["groups_local"] == 0.0 { // no completion was scored, which is not a reward of 0
		delete(figures, "reward")
	}
	e := protowire.AppendTag(nil, 1, protowire.Fixed64Type)
	e = protowire.AppendFixed64(e, math.Float64bits(float64(head.Time.UnixMicro())/1e6))
	e = protowire.AppendVarint(protowire.AppendTag(e, 2, protowire.VarintType), head.Round)
	return record(appendField(e, 5, appendScalars(nil, "", figures)))
}

// appendScalars adds to a Summary message. Nested figures get tags such as "reward_by_task/add".
func appendScalars(summary []byte, prefix string, figures map[string]any) []byte {
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		switch figure := figures[name].(type) {
		case map[string]any:
			summary = appendScalars(summary, prefix+name+"/", figure)
		case float64:
			value := protowire.AppendTag(appendField(nil, 1, []byte(prefix+name)), 2, protowire.Fixed32Type)
			summary = appendField(summary, 1, protowire.AppendFixed32(value, math.Float32bits(float32(figure))))
		}
	}
	return summary
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// record frames data as a TFRecord: its length and then itself, each followed by a masked checksum.
func record(data []byte) []byte {
	checked := func(b []byte) []byte {
		sum := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
		return binary.LittleEndian.AppendUint32(b, bits.RotateLeft32(sum, -15)+0xa282ead8)
	}
	return slices.Concat(checked(binary.LittleEndian.AppendUint64(nil, uint64(len(data)))), checked(data))
}
