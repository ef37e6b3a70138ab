//go:build long

package identity

const sequences = 1000
