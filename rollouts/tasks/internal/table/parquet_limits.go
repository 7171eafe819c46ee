package table

import (
	"bufio"
	"cmp"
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

func (p *parquetRows) checkSchema() error {
	columns := p.Schema().Columns()
	if len(columns) > MaxColumns {
		return errTooWide
	}
	for _, path := range columns {
		if len(path) > MaxDepth {
			return errTooDeep
		}
	}
	return nil
}

// count trusts the footer's numbers, since scan reads exactly as many rows.
func (p *parquetRows) count(ctx context.Context, most int) (n int, err error) {
	for _, group := range p.RowGroups() {
		n += int(min(max(group.NumRows(), 0), int64(most-n)))
	}
	if n == most || p.partial {
		return n, nil
	}
	var size int64
	for i, group := range p.RowGroups() {
		if err := cmp.Or(ctx.Err(), p.checkPages(i)); err != nil {
			return 0, err
		}
		for j, column := range group.ColumnChunks() {
			var expanded int64
			if err := guard(func() (err error) { expanded, err = dictionaryBytes(column); return err }); err != nil {
				return 0, err
			}
			stated := p.Metadata().RowGroups[i].Columns[j].MetaData
			if size += max(stated.TotalUncompressedSize, bytesPerValue*stated.NumValues+expanded); size > MaxBytes {
				return 0, ErrTooLarge
			}
		}
	}
	return n, nil
}

// dictionaryBytes adds up the texts that a column takes from its dictionary, which the footer counts only once each.
func dictionaryBytes(column parquet.ColumnChunk) (size int64, err error) {
	if column.Type().Kind() != parquet.ByteArray {
		return 0, nil
	}
	err = eachPage(column, func(page parquet.Page) bool {
		dictionary := page.Dictionary()
		if dictionary == nil { // a writer that gives up its dictionary does not go back to it
			return false
		}
		indexes := page.Data()
		for _, index := range indexes.Int32() {
			size += int64(len(dictionary.Index(index).ByteArray()))
		}
		return size <= MaxBytes
	})
	return size, err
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
	length := 0
	err = eachPage(column, func(page parquet.Page) bool {
		for _, level := range page.RepetitionLevels() {
			if level == 0 { // a new row begins
				length = 0
			}
			length++
			longest = max(longest, length)
		}
		return longest <= enough
	})
	return longest, err
}

// eachPage decodes a column's pages for as long as use returns true.
func eachPage(column parquet.ColumnChunk, use func(parquet.Page) bool) error {
	pages := column.Pages()
	defer func() { _ = pages.Close() }() // they were only read
	for more := true; more; {
		page, err := pages.ReadPage()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		more = use(page)
		parquet.Release(page)
	}
	return nil
}
