package cpu

// #include "kernels.h"
import "C"

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"time"
)

// profileVariable names a file that gets a JSON line for each Run: the seconds spent in each kernel.
const profileVariable = "STARLING_CPU_PROFILE"

// A profile is the time that this Run has spent in each kernel, or nil if none was asked for.
type profile map[C.kernel]time.Duration

func newProfile() profile {
	if os.Getenv(profileVariable) == "" {
		return nil
	}
	return profile{}
}

func (p profile) add(k C.kernel, start time.Time) { p[k] += time.Since(start) }

func (p profile) flush(table *C.kernels) error {
	if len(p) == 0 {
		return nil
	}
	defer clear(p)
	seconds := map[string]float64{}
	for field, value := range reflect.ValueOf(*table).Fields() {
		if value.Kind() == reflect.Pointer {
			seconds[field.Name] = p[C.kernel(value.UnsafePointer())].Seconds()
		}
	}
	file, err := os.OpenFile(os.Getenv(profileVariable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(seconds), file.Close())
}
