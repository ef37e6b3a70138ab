package cluster

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// SavedPlan is a plan in a file: its JSON form, and what it was made from. It holds no secret.
type SavedPlan struct {
	engine.Plan

	Request Request `json:"request"`
	// File is the path of the cluster file, and Digest that of its meaning: a new comment is no change.
	File   string `json:"file"`
	Digest string `json:"digest"`
	// RelativeFile is File from the folder in which the plan was made.
	RelativeFile string `json:"relativeFile,omitempty"`
	// Salt is set if the file has secrets.
	Salt     string                    `json:"salt,omitempty"`
	Observed map[engine.Address]string `json:"observed"`
}

// Save returns the plan in the form that is kept for a later apply.
func (p *Plan) Save(request Request) (*SavedPlan, error) {
	saved := &SavedPlan{Plan: *p.Plan, Request: request, File: p.cluster.File.Path, Observed: p.Identities()}
	if here, err := os.Getwd(); err == nil {
		relative, _ := filepath.Rel(here, saved.File)
		saved.RelativeFile = filepath.ToSlash(relative)
	}
	if p.cluster.File.HasSecrets() {
		saved.Salt = rand.Text()
	}
	var err error
	saved.Digest, err = p.fileDigest(saved.Salt)
	return saved, err
}

// fileDigest adds the cluster's id to the salt. A plan does not hold it, so a plan alone cannot confirm a guess.
func (p *Plan) fileDigest(salt string) (string, error) {
	return digestOf(p.cluster.File, salt+IDOf(p.cluster.Store, p.Cluster))
}

// findFile returns where the cluster file is now. The places that move with a checkout come before the one where it
// was, since a copy leaves the old file behind.
func (s *SavedPlan) findFile(planPath string) string {
	beside, relative := filepath.Dir(planPath), filepath.FromSlash(s.RelativeFile)
	for _, path := range []string{filepath.Join(beside, relative), relative, filepath.Join(beside, filepath.Base(s.File))} {
		if config.NameIn(path) == s.Cluster {
			return path
		}
	}
	return s.File
}

// ReadSavedPlan reads a file that `strake plan --out` wrote, and sets its File to where the cluster file is now.
func ReadSavedPlan(path string) (*SavedPlan, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var saved SavedPlan
	if err := json.Unmarshal(data, &saved); err != nil || saved.Digest == "" {
		return nil, fmt.Errorf("%s is not a plan from `strake plan --out`. A cluster file is given with -f", path)
	}
	if saved.FormatVersion != engine.PlanFormatVersion {
		return nil, fmt.Errorf("%s has format %d, and this Strake reads %d: plan again", path, saved.FormatVersion, engine.PlanFormatVersion)
	}
	if !strings.HasPrefix(saved.Digest, digestPrefix) {
		return nil, fmt.Errorf("%s was saved by another version of Strake: plan again", path)
	}
	if _, err := engine.ParseLayer(string(saved.Request.Until)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	saved.File = saved.findFile(path)
	return &saved, nil
}

// Check returns an error unless the saved plan is the one that has just been made for its request.
func (s *SavedPlan) Check(fresh *Plan) error {
	digest, err := fresh.fileDigest(s.Salt)
	if err != nil {
		return err
	}
	err = fresh.Matches(s.Changes, s.Observed)
	switch {
	case digest == s.Digest:
	case s.Salt == "":
		err = errors.New("the cluster file has changed")
	case err == nil:
		// The digest also differs once the cluster has been made, which Matches says better.
		err = errors.New("the cluster file has changed, or a secret that it names")
	}
	if err != nil {
		return fmt.Errorf("the saved plan is stale: %w. Plan again", err)
	}
	return nil
}
