package table

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A few compressed bytes of Parquet can stand for gigabytes, and the library decodes a whole page at once.
// So sizes are checked in the footer and in the pages' headers, before anything is decoded.
const (
	maxFooterBytes = 64 << 20
	maxPageBytes   = 256 << 20 // of all that is open at once: each column's dictionary, and a page of its data
	bytesPerValue  = 8         // in a decoded page
)

var (
	errLongFooter = fmt.Errorf("its Parquet footer is longer than the limit of %d MiB; save it with fewer row groups", maxFooterBytes>>20)
	errLargePages = fmt.Errorf("its Parquet pages are larger than the limit of %d MiB together; "+
		"remove rows and columns with huge values, or save it in smaller row groups", maxPageBytes>>20)
)

func checkFooter(content io.ReaderAt, size int64) error {
	var end [8]byte // the footer's length, and the format's mark
	_, err := content.ReadAt(end[:], size-int64(len(end)))
	if err == nil && string(end[4:]) == "PAR1" && binary.LittleEndian.Uint32(end[:]) > maxFooterBytes {
		return errLongFooter
	}
	return nil // the library reports damage
}

func (p *parquetRows) checkMetadata() error {
	columns := p.Schema().Columns()
	if len(columns) > MaxColumns {
		return errTooWide
	}
	for _, path := range columns {
		if len(path) > MaxDepth {
			return errTooDeep
		}
	}
	var size int64
	for _, group := range p.Metadata().RowGroups {
		for _, column := range group.Columns {
			if size += max(column.MetaData.TotalUncompressedSize, column.MetaData.NumValues); size > MaxBytes && !p.partial {
				return ErrTooLarge
			}
		}
	}
	return nil
}

// count trusts the footer's numbers, since scan reads exactly as many rows.
func (p *parquetRows) count(ctx context.Context, most int) (n int, err error) {
	for _, group := range p.RowGroups() {
		n += int(min(max(group.NumRows(), 0), int64(most-n)))
	}
	return n, ctx.Err()
}

// checkPages refuses a row group that could not be decoded in bounded memory.
func (p *parquetRows) checkPages(group int) error {
	var open, values int64
	for _, column := range p.Metadata().RowGroups[group].Columns {
		err := guard(func() error {
			size, n, err := p.measurePages(column.MetaData)
			open, values = open+size, values+n
			return err
		})
		if err != nil {
			return err
		} else if open > maxPageBytes {
			return errLargePages
		}
	}
	// The library gathers a row's values from any number of pages, so one long list could take all memory.
	const harmless = 4 << 20 // values
	inLongest, rows := 0, p.RowGroups()[group].NumRows()
	for i, column := range p.RowGroups()[group].ColumnChunks() {
		if values <= harmless || p.Metadata().RowGroups[group].Columns[i].MetaData.NumValues == rows {
			continue
		}
		err := guard(func() error {
			n, err := longestList(column, harmless)
			inLongest += n
			return err
		})
		if err != nil {
			return err
		} else if inLongest > harmless {
			return fmt.Errorf("row group %d: %w", group+1, errLongRow)
		}
	}
	return nil
}

// measurePages returns the decoded size of a column's dictionary and its largest page, and the number of its values.
func (p *parquetRows) measurePages(column format.ColumnMetaData) (size, values int64, err error) {
	start := column.DataPageOffset
	if column.DictionaryPageOffset > 0 {
		start = column.DictionaryPageOffset
	}
	section := io.NewSectionReader(p.File, start, column.TotalCompressedSize)
	in := bufio.NewReader(section)
	decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(in))
	var dictionary, largest int64
	for {
		if _, err := in.Peek(1); err == io.EOF {
			return dictionary + largest, values, nil
		}
		var header format.PageHeader
		if err := decoder.Decode(&header); err != nil {
			return 0, 0, err
		} else if header.CompressedPageSize < 0 {
			return 0, 0, parquet.ErrCorrupted
		}
		n := int64(max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues, header.DictionaryPageHeader.V.NumValues))
		decoded := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), bytesPerValue*n)
		if header.Type == format.DictionaryPage {
			dictionary += decoded
		} else {
			largest, values = max(largest, decoded), values+n
		}
		if _, err := section.Seek(int64(header.CompressedPageSize)-int64(in.Buffered()), io.SeekCurrent); err != nil {
			return 0, 0, err
		}
		in.Reset(section)
	}
}

// longestList returns the most values that one row has in a column. It stops counting past enough.
func longestList(column parquet.ColumnChunk, enough int) (longest int, err error) {
	pages := column.Pages()
	defer func() { _ = pages.Close() }() // they were only read
	for length := 0; longest <= enough; {
		page, err := pages.ReadPage()
		if err == io.EOF {
			break
		} else if err != nil {
			return 0, err
		}
		for _, level := range page.RepetitionLevels() {
			if level == 0 { // a new row begins
				length = 0
			}
			length++
			longest = max(longest, length)
		}
		parquet.Release(page)
	}
	return longest, nil
}
