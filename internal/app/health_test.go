package app

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/testenv"
)

// readings returns a reader of these in turn, the last one for ever: "" is healthy, "!" an error, and all else a problem.
func readings(all ...string) func(context.Context) (*cluster.Status, error) {
	return func(context.Context) (*cluster.Status, error) {
		next, status := all[0], &cluster.Status{Cluster: "demo", Healthy: true}
		if len(all) > 1 {
			all = all[1:]
		}
		if next == "!" {
			return nil, errors.New("the provider is away")
		}
		if next != "" {
			status.Problemf("%s", next)
		}
		return status, nil
	}
}

func TestAWaitEndsWhenHealthyOrWithTheLastProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		await := func(all ...string) (*cluster.Status, error) {
			return awaitHealthy(t.Context(), time.Minute, func(string) {}, readings(all...))
		}
		if status, err := await("one", "!", "two", ""); err != nil || !status.Healthy {
			t.Errorf("got %+v, %v", status, err)
		}
		began := time.Now()
		status, err := await("one", "two")
		testenv.WantError(t, err, "demo is not healthy after 1m0s:\ntwo")
		if status.Problems[0] != "two" || time.Since(began) != time.Minute {
			t.Errorf("got %+v after %s", status, time.Since(began))
		}
		_, err = await("!", "")
		testenv.WantError(t, err, "the provider is away")
	})
}

func TestAWaitAsksForAPassphraseOnlyUntilItIsRight(t *testing.T) {
	asked := 0
	keys := passphrases{given: map[string][]byte{}, ask: func(string) ([]byte, error) { asked++; return []byte{byte(asked)}, nil }}
	first := keys.forOneReading()
	_, _ = first("key")
	_, _ = first("key")
	if again, _ := keys.forOneReading()("key"); asked != 2 || again[0] != 2 {
		t.Errorf("it asked %d times, and then answered with number %d", asked, again[0])
	}
}
