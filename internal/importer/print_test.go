package importer

import (
	"math/rand/v2"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestTextStaysText(t *testing.T) {
	pieces := []string{"a", "1", ".", " ", "\n", "\t", ":", "#", "-", `"`, "'", `\`, "{", "]", ",", "&", "|", "é", "\x1b", "\u2028", "null", "e3", "<<", "@", "=", "~/"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := ""
		for range 1 + random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		root, err := outline(&v1.Cluster{Name: text, Defaults: v1.Settings{Tags: map[string]string{text: text}}})
		testenv.Must(t, err)
		root.get("name").note(text)
		out := render(root).text.String()
		doc := document.Parse([]byte(out))
		if len(doc.Mistakes) > 0 {
			t.Fatalf("%q gives %v in\n%s", text, doc.Mistakes, out)
		}
		name, tag := doc.Root.Entry("name").Value, doc.Root.Entry("defaults").Value.Entry("tags").Value.Entries[0]
		if name.Kind != document.String || name.Text != text || tag.Key != text || tag.Value.Text != text {
			t.Fatalf("%q changes in\n%s", text, out)
		}
	}
}

func TestANameDoesNotDependOnHowItsAccentsAreEncoded(t *testing.T) {
	if composed, decomposed := Name("caf\u00e9 1"), Name("cafe\u0301 1"); composed != "caf-1" || decomposed != composed {
		t.Errorf("got %q and %q", composed, decomposed)
	}
}
