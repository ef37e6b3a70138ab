package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"strings"
	"syscall"
	"time"
)

const port = "5000"

// run serves on every address of the namespace for as long as a command runs.
func run(s store, args []string) error {
	recipe, err := os.ReadFile(s.served("recipe"))
	if parts, _ := os.ReadDir(s.served("parts")); err != nil || len(parts) == 0 {
		return errors.New("nothing is built yet: run `make mirror`")
	}
	var network net.ListenConfig
	web, err := network.Listen(context.Background(), "tcp4", ":"+port)
	if err != nil {
		return err
	}
	defer web.Close()
	names, err := network.ListenPacket(context.Background(), "udp4", ":53")
	if err != nil {
		return err
	}
	defer names.Close()
	go func() { _ = (&http.Server{Handler: s.handler(), ReadHeaderTimeout: time.Minute}).Serve(web) }()
	go answerNames(names)

	command := exec.CommandContext(context.Background(), args[0], args[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	// Strake caches a bundle by its server, so another recipe takes another name.
	command.Env = append(os.Environ(), fmt.Sprintf("STRAKE_MIRROR=http://%s.%s:%s", recipe, domain, port))
	// The command may need the mirror while it cleans up. A terminal interrupts it by itself.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if err := command.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			if received != os.Interrupt {
				_ = command.Process.Signal(received)
			}
		}
	}()
	return command.Wait()
}

// handler answers as dl.k8s.io, registry.k8s.io and github.com do. The last two send large files by a redirect.
func (s store) handler() http.Handler {
	files := http.FileServer(http.Dir(s.served("files")))
	mux := http.NewServeMux()
	mux.Handle("GET /", files)
	mux.Handle("GET /assets/", http.StripPrefix("/assets", files))
	mux.Handle("GET /blobs/", http.FileServer(http.Dir(s.served())))
	mux.HandleFunc("GET /v2/", s.serveRegistry)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asset, _ := path.Match("/*/*/releases/download/*/*", r.URL.Path); asset {
			http.Redirect(w, r, "/assets"+r.URL.Path, http.StatusFound)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (s store) serveRegistry(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	rest := strings.TrimPrefix(r.URL.Path, "/v2/")
	if rest == "" {
		return
	}
	if _, blob, ok := strings.Cut(rest, "/blobs/"); ok {
		http.Redirect(w, r, "/blobs/"+blob, http.StatusTemporaryRedirect)
		return
	}
	name, reference, _ := strings.Cut(rest, "/manifests/")
	if tagged, err := os.ReadFile(s.served("tags", name, reference)); err == nil {
		reference = string(tagged)
	}
	var manifest struct{ MediaType string }
	data, err := os.ReadFile(s.served("blobs", reference))
	if err != nil || json.Unmarshal(data, &manifest) != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprintln(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "the mirror has no such image; see make mirror"}]}`)
		return
	}
	w.Header().Set("Content-Type", manifest.MediaType)
	w.Header().Set("Docker-Content-Digest", reference)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}
