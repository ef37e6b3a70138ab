package host

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed part.sh
var partScript string

// partTimeout leaves time for a user's script that builds or downloads something.
const partTimeout = 30 * time.Minute

func callEach(command string, arguments []string) string {
	var lines strings.Builder
	for _, argument := range arguments {
		lines.WriteString(remote.Call(command, argument))
	}
	return lines.String()
}

// claims are the files and units of all parts that are wanted. One that moves between parts is not released.
type claims struct{ paths, units []string }

// change takes one part of a host from what was observed to what is wanted.
type change struct {
	spec   Spec
	facts  *Facts
	key    string
	part   Part
	want   record
	claims claims
}

func runPart(ctx context.Context, run remote.Runner, step, key, script string) error {
	_, err := run.Run(ctx, remote.Command{Step: step, Script: partScript + remote.Call("lock_part", key) + script, Timeout: partTimeout})
	return err
}

func (c change) apply(ctx context.Context, step *engine.Step, run remote.Runner) error {
	p, old := c.part, c.facts.record(c.key)
	name := "set up " + string(p.Address)
	script := remote.Call("save_record", c.key, c.want.unfinished(old).text(p)) + callEach("take_unit", c.want.Units) + p.before
	if missing := c.facts.missing(p.Packages); len(missing) > 0 {
		if err := runPart(ctx, run, name, c.key, script); err != nil {
			return err
		}
		if err := install(ctx, step, run, c.spec, c.facts, missing); err != nil {
			return err
		}
		script = ""
	}

	script += release(old, c.claims, "")
	for i, file := range c.want.Files {
		if file.Link != "" {
			script += remote.Call("put_link", file.Path, file.Link)
		} else {
			script += remote.Call("put_file", file.Path, file.Mode, file.Owner, base64.StdEncoding.EncodeToString(p.Files[i].Content))
		}
	}
	// Starting units begins with a reload, so only a script that deals with units itself needs an earlier one.
	if slices.ContainsFunc(c.want.paths(), systemdReads) && (len(c.want.Units) == 0 || strings.Contains(p.Script, "systemctl")) {
		script += daemonReload
	}
	if p.Script != "" {
		script += remote.Call("run_script", "the script", p.Script)
	}
	verb := "restart"
	if p.Reload {
		verb = "reload-or-restart"
	}
	script += c.startUnits(verb)
	if p.Check != "" {
		script += remote.Call("await_check", p.Check)
	}
	if p.verify != "" {
		script += remote.Call("run_script", "the last check", "exec >&2\n"+p.verify)
	}
	return runPart(ctx, run, name, c.key, script+remote.Call("save_record", c.key, c.want.text(p)))
}

// mendUnits enables and starts the units of a part that is otherwise as it should be.
func (c change) mendUnits(ctx context.Context, _ *engine.Step, run remote.Runner) error {
	return runPart(ctx, run, "start the units of "+string(c.part.Address), c.key, c.startUnits("start"))
}

const daemonReload = "systemctl daemon-reload\n"

func systemdReads(path string) bool { return strings.Contains(path, "/systemd/system/") }

func (c change) startUnits(verb string) string {
	var script string
	if len(c.want.Units) > 0 {
		script = remote.Call("systemctl enable --quiet --no-reload --", c.want.Units...)
		if c.facts.recorded(c.key) || !c.part.OwnUnits {
			script += daemonReload
		}
	}
	return script + callEach("start_unit "+verb, c.part.Units) + c.part.await
}

// release gives up those of a record's units and files that no part claims.
func release(old record, kept claims, undo string) string {
	units, paths := without(old.Units, kept.units), without(old.paths(), kept.paths)
	script := callEach("stop_unit", units) + callEach("release_file", paths)
	if len(units) > 0 || slices.ContainsFunc(paths, systemdReads) {
		script += daemonReload
	}
	if undo != "" {
		script += remote.Call("run_script", "the undo script", undo)
	}
	return script + callEach("release_unit", units)
}

// removal is the item for a record that no part asks for.
func removal(node, key string, old record, kept claims) Item {
	item := Item{Address: addressOf(key, node), Diff: engine.Diff{
		Action: engine.Delete, Reason: "the file no longer asks for it", Fields: changedFields(old.Fields, nil),
	}}
	if units := without(old.Units, kept.units); len(units) > 0 {
		item.Disruption = "stops or restarts " + strings.Join(units, ", ")
	}
	for _, need := range old.Needs {
		item.Needs = append(item.Needs, addressOf(need, node))
	}
	item.Apply = func(ctx context.Context, _ *engine.Step, run remote.Runner) error {
		// If this is cut off and the part is then wanted again, it must not pass for whole.
		script := remote.Call("save_record", key, old.unfinished(old).text(Part{})) + release(old, kept, old.Undo)
		return runPart(ctx, run, fmt.Sprint("remove ", item.Address), key, script+remote.Call("rm -f", Dir+"/parts/"+key))
	}
	return item
}
