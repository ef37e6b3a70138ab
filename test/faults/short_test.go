//go:build !long

package faults

// defaultSample is how many faults each scenario meets.
const defaultSample = 24
