package workspace

import (
	"context"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// FollowFile makes Save store the state where and how the file says. It returns that change, if there is one, for the
// plan to show. It fails if a secret would go into a bucket unencrypted.
func (d *Draft) FollowFile() ([]engine.Resource, error) {
	wanted := d.w.wanted()
	if wanted.clearInBucket() && (d.w.MakesSecrets || len(d.secrets) > 0) {
		return nil, d.w.errInTheClear()
	}
	if d.target = wanted; wanted.equal(d.storage) {
		return nil, nil
	}
	return []engine.Resource{{
		Address: engine.At("state", d.w.name), Layer: engine.Infrastructure, Diff: d.diff(),
		// Save has already run, since every other step needs the state. This step only reports the change.
		Up: func(context.Context, *engine.Step) error { return d.Save() },
	}}, nil
}

func (d *Draft) diff() engine.Diff {
	diff := engine.Diff{Action: engine.Update}
	var reasons []string
	if d.target.inBucket != d.inBucket {
		reasons = append(reasons, "it moves to the bucket")
		diff.Fields = append(diff.Fields, engine.Field{Path: "location", From: "beside the cluster file", To: d.w.String()})
	}
	added, removed := without(d.target.recipients, d.recipients), without(d.recipients, d.target.recipients)
	for _, key := range removed {
		diff.Fields = append(diff.Fields, engine.Field{Path: "recipients", From: key})
	}
	for _, key := range added {
		diff.Fields = append(diff.Fields, engine.Field{Path: "recipients", To: key})
	}
	switch {
	case len(added)+len(removed) == 0:
	case len(d.recipients) == 0:
		reasons = append(reasons, "the file has recipients, so it is encrypted")
	case len(d.target.recipients) == 0:
		reasons = append(reasons, "the file has no recipients, so it is decrypted")
		diff.Disruption = "the state is stored in the clear from now on"
	default:
		reasons = append(reasons, "its recipients changed")
		if len(removed) > 0 {
			diff.Disruption = "a recipient who is removed can no longer read the state"
		}
	}
	diff.Reason = strings.Join(reasons, ", and ")
	return diff
}

// Warnings returns the warnings about the state's storage that every plan shows.
func (d *Draft) Warnings() []string {
	if !d.shadowed {
		return d.exposures()
	}
	return append(d.exposures(), fmt.Sprintf("the state in %s is used, and the copy in %s is not: delete its state.json, "+
		"or if it is the newer, the bucket's state", d.w, d.w.Folder))
}

// exposures warns of anyone who can or could read the state's secrets without being a recipient in the file.
func (d *Draft) exposures() []string {
	const versions = "a bucket with versioning keeps the earlier state until its old versions are deleted"
	switch {
	case len(d.secrets) == 0:
		return nil
	case d.clearInBucket() && d.target.clearInBucket():
		advice := "`strake apply` encrypts it"
		if len(d.w.recipients) == 0 {
			advice = addRecipients + ". Then " + advice
		}
		return []string{fmt.Sprintf("the state in %s has the cluster's SSH keys in the clear. %s", d.w, advice)}
	case d.clearInBucket():
		return []string{fmt.Sprintf("the cluster's SSH keys have been in %s in the clear, and encrypting the state does not change them. "+
			"Whoever could read it may have a copy, and %s", d.w, versions)}
	case len(d.target.recipients) > 0 && len(without(d.recipients, d.target.recipients)) > 0:
		warning := "a recipient who is removed may still have a copy of the cluster's SSH keys, which do not change"
		if d.inBucket {
			warning += ", and " + versions
		}
		return []string{warning}
	}
	return nil
}
