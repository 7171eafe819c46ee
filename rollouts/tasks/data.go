package tasks

import (
	"context"
	"errors"
)

const rowPrefix = "row/"

type data struct{}

func openData(_ context.Context, c Config) (*data, error) {
	if len(c.Data)+len(c.EvalData) > 0 {
		return nil, errors.New("this build reads no data files")
	}
	return &data{}, nil
}

func (d *data) sources() []Source                                 { return nil }
func (d *data) close() error                                      { return nil }
func (d *data) maxTokens(Source) int                              { return 0 }
func (d *data) draw(Source, uint64) (Question, error)             { return Question{}, ErrAbsentRow }
func (d *data) heldOut(Split, int) [][]Question                   { return nil }
func (d *data) rebuild(string) (Question, error)                  { return Question{}, ErrAbsentRow }
func (d *data) adopt(string, []Message, string) (Question, error) { return Question{}, ErrAbsentRow }
