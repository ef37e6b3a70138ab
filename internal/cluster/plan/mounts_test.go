package plan

import (
	"strings"
	"testing"

	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
)

func TestAFileGoesBeforeAFolderIsMountedOverIt(t *testing.T) {
	s := running(t, st.Small())
	s.SetParts(st.Parts{"service%2F%2Fold": []byte(`{"digest": "old", "files": [{"path": "/srv/app/config.yml"}]}`)}, "b")
	mounting := strings.Replace(st.Small(), "b: {}", "b: {mounts: {/srv/app: {source: "+t.TempDir()+"}}}", 1)
	s.refuses(mounting, request{}, "still has the file /srv/app/config.yml of service/b/old")
}
