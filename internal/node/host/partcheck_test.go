package host

import (
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
)

func TestAPlanShowsWhatACheckFinds(t *testing.T) {
	w := newWorld(t)
	part := Part{Address: engine.At("link", "n1"), Script: ": >/run/link"}
	w.spec.Extra = []Part{part.WithCheck(`[ -e /run/link ] || { echo "the link is gone"; exit 1; }`)}
	w.apply()
	w.Sh("rm /run/link")
	w.mend("link/n1", "the link is gone")
}
