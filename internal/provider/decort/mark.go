package decort

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// mark is what other providers keep in tags. The platform has none, so it is at the end of the cluster's description,
// which is the only text that can be read back and changed without replacing anything.
type mark struct {
	// id is the one that Strake gave the cluster.
	id string
	// masters and groups are protected. Groups go by their names on the platform.
	masters bool
	groups  []string
}

// markPattern matches anywhere, since someone may have added to the description in the platform's console.
var markPattern = regexp.MustCompile(` ?\[strake:([^\s\]]+)\]`)

// MarkRule says why a description for which HasMark is true is refused.
const MarkRule = "cannot contain [strake:...], which is where Strake keeps the cluster's id: leave that part out"

// HasMark reports whether a user's description would be taken for Strake's own part of it.
func HasMark(description string) bool { return markPattern.MatchString(description) }

// splitDescription returns the user's part of a description, and its mark.
func splitDescription(description string) (string, mark) {
	found := markPattern.FindAllStringSubmatch(description, -1)
	if found == nil {
		return description, mark{}
	}
	// ParseQuery returns all that it could read, so one damaged value does not lose the others.
	values, _ := url.ParseQuery(found[len(found)-1][1])
	return markPattern.ReplaceAllString(description, ""), mark{id: values.Get("id"), masters: values.Has("protect-masters"), groups: values["protect"]}
}

func idOf(cluster api.Listing) string {
	_, k := splitDescription(cluster.Description)
	return k.id
}

// after returns the description that has the user's text and this mark.
func (k mark) after(text string) string {
	if k.id == "" {
		return text
	}
	values := url.Values{"id": {k.id}, "protect": slices.Sorted(slices.Values(k.groups))}
	if k.masters {
		values.Set("protect-masters", "true")
	}
	suffix := " [strake:" + values.Encode() + "]"
	if text == "" {
		return strings.TrimSpace(suffix)
	}
	return text + suffix
}

func (k mark) protects(group string) bool { return slices.Contains(k.groups, group) }

// mark returns the one that a new cluster gets.
func (s *Spec) mark() mark {
	k := mark{id: s.ClusterID, masters: s.Protection.asked()}
	for _, group := range s.Groups {
		if group.Protection.asked() {
			k.groups = append(k.groups, group.Name)
		}
	}
	return k
}

// presentMark returns the cluster's mark. Where the description has none, the record says what is protected.
func (m *Manager) presentMark() mark {
	if m.seen.mark.id != "" {
		return m.seen.mark
	}
	r := m.record()
	k := mark{masters: r.Protected}
	for name, group := range r.Groups {
		if group.Protected {
			k.groups = append(k.groups, name)
		}
	}
	return k
}

// wantedMark returns the one that the cluster should have. A group that has left the spec keeps its protection.
func (m *Manager) wantedMark() mark {
	if m.ClusterID == "" {
		return m.presentMark()
	}
	k := m.mark()
	for _, name := range m.presentMark().groups {
		if !m.hasGroup(name) && m.seen.Group(name) != nil {
			k.groups = append(k.groups, name)
		}
	}
	return k
}

// wantedText returns what the user's part of the description should be. One that Strake never set stays.
func (m *Manager) wantedText(present string) string {
	if m.Description != "" || m.record().Described {
		return m.Description
	}
	return present
}

// describe gives the cluster a name and a mark. text returns the user's part of the description, given the present one.
func (m *Manager) describe(ctx context.Context, step *engine.Step, name string, k mark, text func(string) string) error {
	listing, err := m.client.Listing(ctx, m.seen.ID)
	if err != nil {
		return err
	}
	present, _ := splitDescription(listing.Description)
	description := k.after(text(present))
	// An empty value changes nothing, and keeps the platform from validating an unchanged name.
	if name == m.seen.Name {
		name = ""
	}
	if name == "" && description == listing.Description {
		return nil
	}
	_, err = m.ensure(ctx, step, api.Update(name, description), nil)
	return err
}
