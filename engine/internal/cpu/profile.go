package cpu

// #include "kernels.h"
import "C"

import (
	"encoding/json"
	"os"
	"reflect"
	"time"
)

// profileVariable names a file that a device, when it is closed, writes each kernel's seconds to.
const profileVariable = "STARLING_CPU_PROFILE"

// A profile is the time spent in each kernel, or nil if none was asked for.
type profile map[C.kernel]time.Duration

func newProfile() profile {
	if os.Getenv(profileVariable) == "" {
		return nil
	}
	return profile{}
}

func (p profile) add(k C.kernel, start time.Time) { p[k] += time.Since(start) }

func (p profile) write(table *C.kernels) error {
	if p == nil {
		return nil
	}
	seconds := map[string]float64{}
	for field, value := range reflect.ValueOf(*table).Fields() {
		if value.Kind() == reflect.Pointer {
			seconds[field.Name] = p[C.kernel(value.UnsafePointer())].Seconds()
		}
	}
	text, err := json.Marshal(seconds)
	if err != nil {
		return err
	}
	return os.WriteFile(os.Getenv(profileVariable), text, 0o644)
}
