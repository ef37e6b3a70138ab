package config

import _ "embed"

//go:generate go run ./gen ../..

//go:embed schema.json
var schema string

// Schema returns the JSON Schema of the cluster file.
func Schema() []byte { return []byte(schema) }
