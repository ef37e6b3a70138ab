package ec2

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

func TestNoCallIsMadeForAStepThatWasCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls [][]string
		running := 0
		order := newActionBatcher(&aws.Session{Timing: aws.RealTiming()}, func(ctx context.Context, ids []string) error {
			calls, running = append(calls, ids), running+1
			<-ctx.Done()
			running--
			return ctx.Err()
		})
		ctx, cutOff := context.WithCancel(t.Context())
		go func() { _, _ = order.join(ctx, "i-early") }()
		synctest.Wait()
		cutOff()
		synctest.Wait()
		equal(t, running, 0)

		if _, err := order.join(ctx, "i-late"); err == nil {
			t.Error("a step that was cut off got an answer")
		}
		// The clock is the test's own, and passes the batcher's pause at once.
		time.Sleep(time.Minute)
		equal(t, calls, [][]string{{"i-early"}})
	})
}
