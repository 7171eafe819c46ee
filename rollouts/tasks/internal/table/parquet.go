package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

type parquetRows struct {
	*parquet.File
	partial bool
}

func (t *Table) openParquet(hints Hints) error {
	content, size, err := t.source.whole()
	if err == nil {
		err = checkFooter(content, size)
	}
	if err != nil {
		return err
	}
	p := &parquetRows{partial: hints.Partial}
	err = guard(func() (err error) {
		p.File, err = parquet.OpenFile(content, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
		return err
	})
	if err != nil {
		return err
	}
	t.Format, t.Classes, t.rows = "Parquet", classNames(p.File), p
	for _, field := range p.Schema().Fields() {
		t.Columns = append(t.Columns, field.Name())
	}
	return p.checkSchema()
}

func (p *parquetRows) scan(each func(Record) error) error {
	number, total := int32(0), 0
	for i := range p.RowGroups() {
		err := p.scanGroup(i, func(values parquet.Row) error {
			number++
			r := Record{Place: Place{Row: number}}
			for _, value := range values {
				if r.Size += bytesPerValue; value.Kind() == parquet.ByteArray || value.Kind() == parquet.FixedLenByteArray {
					r.Size += len(value.ByteArray())
				}
			}
			if total += r.Size; total > MaxBytes {
				return ErrTooLarge
			} else if r.Size <= MaxRowBytes {
				r.values = values.Clone()
			}
			return each(r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scanGroup hands over each row of a row group, in memory that the next row will use again.
func (p *parquetRows) scanGroup(group int, each func(parquet.Row) error) error {
	if err := p.checkPages(group); err != nil {
		return err
	}
	var rows parquet.Rows
	if err := guard(func() error { rows = p.RowGroups()[group].Rows(); return nil }); err != nil {
		return err
	}
	defer func() { _ = guard(rows.Close) }() // it was only read
	row := make([]parquet.Row, 1)
	for range p.RowGroups()[group].NumRows() {
		err := guard(func() error {
			if n, err := rows.ReadRows(row); n == 0 {
				return cmp.Or(err, io.ErrNoProgress)
			}
			return nil
		})
		if err == nil {
			err = each(row[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parquetRows) decode(r Record) (map[string]any, error) {
	if r.Size > MaxRowBytes {
		return nil, errLongRow
	}
	fields := map[string]any{}
	err := guard(func() error {
		err := p.Schema().Reconstruct(&fields, r.values)
		likeJSON(fields, p.Schema())
		return err
	})
	return fields, err
}

// classNames reads what Hugging Face's datasets library records of its ClassLabel columns.
func classNames(file *parquet.File) map[string][]string {
	var recorded struct {
		Info struct {
			Features map[string]struct{ Names []string }
		}
	}
	text, _ := file.Lookup("huggingface")
	_ = json.Unmarshal([]byte(text), &recorded) // features of other forms are passed over
	classes := map[string][]string{}
	for column, feature := range recorded.Info.Features {
		classes[column] = feature.Names
	}
	return classes
}

// guard reports the library's errors, and its panics, as a damaged file.
func guard(read func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			err = fmt.Errorf("its Parquet data is damaged or cut short (%w); fetch or save it again", err)
		}
	}()
	return read()
}

// likeJSON converts a Parquet value to the types of JSON, in place where it can.
func likeJSON(value any, node parquet.Node) any {
	switch v := value.(type) {
	case map[string]any:
		for _, field := range node.Fields() {
			if item, ok := v[field.Name()]; ok {
				v[field.Name()] = likeJSON(item, field)
			}
		}
		return v
	case []any:
		if _, ok := logicalType(node).(*format.ListType); ok {
			node = node.Fields()[0].Fields()[0]
		}
		for i, item := range v {
			v[i] = likeJSON(item, node)
		}
		return v
	case nil, bool:
		return v
	}
	if decimal, ok := logicalType(node).(*format.DecimalType); ok {
		return parquetDecimal(value, int(decimal.Scale))
	}
	switch v := value.(type) {
	case string:
		return v
	case []byte:
		return strings.ToValidUTF8(string(v), "\ufffd")
	case float32:
		return parquetFloat(float64(v), 32)
	case float64:
		return parquetFloat(v, 64)
	case int32, int64, uint32, uint64:
		return json.Number(fmt.Sprint(v))
	}
	return fmt.Sprint(value)
}

func logicalType(node parquet.Node) format.LogicalTypeValue {
	if logical := node.Type().LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func parquetFloat(v float64, bits int) any {
	if math.IsNaN(v) || math.IsInf(v, 0) { // pandas writes a missing number as NaN
		return nil
	}
	return json.Number(strconv.FormatFloat(v, 'f', -1, bits))
}

// parquetDecimal undoes the library's conversion to a float. A value too long
// for that float to have held is given as missing, not as another number.
func parquetDecimal(value any, scale int) any {
	var float *big.Float
	switch v := value.(type) {
	case float32:
		float = big.NewFloat(float64(v)).SetPrec(24)
	case float64:
		float = big.NewFloat(v)
	case *big.Float:
		float = v
	default:
		return nil
	}
	const roundingBits = 2
	if scale < 0 || float64(float.MantExp(nil))+float64(scale)*math.Log2(10) > float64(float.Prec()-roundingBits) {
		return nil
	}
	return json.Number(float.Text('f', scale))
}
