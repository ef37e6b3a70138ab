//go:build !long

package identity

const sequences = 24
