package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// SavedPlan is a plan in a file: its JSON form, and what it was made from. It holds no secret.
type SavedPlan struct {
	engine.Plan

	Request Request `json:"request"`
	// File is the path of the cluster file, and Digest that of its meaning: a new comment is no change.
	File     string                    `json:"file"`
	Digest   string                    `json:"digest"`
	Observed map[engine.Address]string `json:"observed"`
}

// Save returns the plan in the form that is kept for a later apply.
func (p *Plan) Save(request Request) (*SavedPlan, error) {
	digest, err := digestOf(p.cluster.File)
	return &SavedPlan{Plan: *p.Plan, Request: request, File: p.cluster.File.Path, Digest: digest, Observed: p.Identities()}, err
}

// ReadSavedPlan reads a file that `strake plan --out` wrote.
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
	return &saved, nil
}

// Check returns an error unless the saved plan is the one that has just been made for its request.
func (s *SavedPlan) Check(fresh *Plan) error {
	digest, err := digestOf(fresh.cluster.File)
	if err != nil {
		return err
	}
	if digest != s.Digest {
		err = errors.New("the cluster file has changed")
	} else {
		err = fresh.Matches(s.Changes, s.Observed)
	}
	if err != nil {
		return fmt.Errorf("the saved plan is stale: %w. Plan again", err)
	}
	return nil
}
