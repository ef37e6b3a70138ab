// Command gen writes the JSON Schema and the field reference from the types in api/v1. Its argument is the module's root.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: gen ROOT")
		os.Exit(1)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	files, err := generate()
	if err != nil {
		return err
	}
	for path, content := range files {
		if err := os.WriteFile(filepath.FromSlash(path), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the files by path. It must run in the module's root, where it reads the types' comments.
func generate() (map[string][]byte, error) {
	reflector, err := newReflector()
	if err != nil {
		return nil, err
	}
	encoded, err := schema(reflector)
	if err != nil {
		return nil, err
	}
	fields, err := reference(reflector.CommentMap)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{"internal/config/schema.json": encoded, "docs/fields.md": fields}, nil
}
