//go:build long

package faults

import "math"

// defaultSample is how many faults each scenario meets.
const defaultSample = math.MaxInt
