package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// standIn gives each new pod a status, as a kubelet would. Servers run, and clients end as judge says.
func standIn(t *testing.T, c *Client, judge func(*corev1.Pod, corev1.Container) corev1.ContainerState) {
	every(t, func(ctx context.Context) {
		pods, err := c.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"})
		if err != nil {
			return
		}
		for _, pod := range pods.Items {
			pod.Status = running()
			pod.Status.PodIP = "192.0.2." + strings.TrimLeft(pod.Name, "servclint-")
			for _, container := range pod.Spec.Containers {
				state := judge(&pod, container)
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: container.Name, State: state})
				if state.Waiting != nil {
					pod.Status.Phase, pod.Status.Conditions = corev1.PodPending, nil
				} else if state.Terminated != nil && (container.Name == "server" || state.Terminated.ExitCode != 0) {
					pod.Status.Phase = corev1.PodFailed
				}
			}
			// The next round tries again.
			_, _ = c.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
	})
}

func exited(code int32, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message}}
}

func works(container corev1.Container) corev1.ContainerState {
	if container.Name == "server" {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	}
	return exited(0, "")
}

// verify returns the checks, one a line, and fails the test if anything is left behind.
func verify(ctx context.Context, t *testing.T, c *Client, step *engine.Step, servers ...Server) (string, error) {
	var lines []string
	err := c.Verify(ctx, step, "busybox", Features{}, func(check Check) { lines = append(lines, fmt.Sprintf("%s: %v", check.Name, check.Err)) }, servers...)
	for _, n := range must(c.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{LabelSelector: verifyMark}))(t).Items {
		if n.DeletionTimestamp == nil {
			t.Errorf("namespace %s is left", n.Name)
		}
	}
	if pods := must(c.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}))(t).Items; len(pods) > 0 {
		t.Errorf("%d pods are left", len(pods))
	}
	return strings.Join(lines, "\n"), err
}

func TestVerify(t *testing.T) {
	t.Parallel()
	c := connect(t, cplane.Start(t))
	testenv.WantError(t, c.Verify(t.Context(), nil, "busybox", Features{}, nil), "no node is Ready")
	addNodeWithKubelet(t, c, "a")
	b := addNodeWithKubelet(t, c, "b")
	const rest = "\nService: <nil>\nDNS: <nil>\nlogs: <nil>\nexec: <nil>"
	addNode(t, c, "dead", corev1.ConditionUnknown)

	t.Run("passes", func(t *testing.T) {
		standIn(t, c, func(pod *corev1.Pod, container corev1.Container) corev1.ContainerState {
			service, err := c.CoreV1().Services(pod.Namespace).Get(t.Context(), "verify", metav1.GetOptions{})
			if err != nil || container.Name == "server" {
				return works(container)
			}
			ip, name := service.Spec.ClusterIP, "verify."+pod.Namespace+".svc"
			want := map[string]string{
				"pods":    "a=http://192.0.2.1:8080/server-1 b=http://192.0.2.2:8080/server-2",
				"large":   "a=http://192.0.2.1:8080/server-1.large b=http://192.0.2.2:8080/server-2.large",
				"service": ip + "=http://" + ip + ":8080/" + pod.Namespace,
				"dns":     name + "=http://" + name + ":8080/" + pod.Namespace,
			}[container.Name]
			if got := strings.Join(container.Command[6:], " "); got != want {
				return exited(1, got)
			}
			return works(container)
		})
		checks, err := verify(t.Context(), t, c, nil)
		if err != nil || checks != "pods start: <nil>\npod to pod: <nil>\n64 KiB: <nil>"+rest {
			t.Errorf("%v\n%s", err, checks)
		}
	})
	t.Run("names the node and the check that fail", func(t *testing.T) {
		standIn(t, c, func(pod *corev1.Pod, container corev1.Container) corev1.ContainerState {
			if pod.Spec.NodeName == "b" && container.Name == "pods" {
				return exited(1, "a: no answer within 3 s\n")
			}
			return works(container)
		})
		checks, err := verify(t.Context(), t, c, nil)
		testenv.WantError(t, err, "checks failed: pod to pod\npod to pod: from b to a: no answer within 3 s. Likely cause: a firewall")
		if !strings.HasSuffix(checks, "64 KiB: <nil>"+rest) {
			t.Error(checks)
		}
	})
	t.Run("blames the MTU if only large pages fail", func(t *testing.T) {
		standIn(t, c, func(pod *corev1.Pod, container corev1.Container) corev1.ContainerState {
			if pod.Spec.NodeName == "a" && container.Name == "large" {
				return exited(1, "b: no answer within 3 s\n")
			}
			return works(container)
		})
		_, err := verify(t.Context(), t, c, nil)
		testenv.WantError(t, err, "checks failed: 64 KiB\n64 KiB: from a to b: ", "MTU")
	})
	t.Run("names the API server that does not reach a kubelet", func(t *testing.T) {
		standIn(t, c, func(_ *corev1.Pod, container corev1.Container) corev1.ContainerState { return works(container) })
		patience := c.patience
		defer func() { c.patience = patience; b.forbids.Store(false) }()
		c.patience = 0
		b.forbids.Store(true)
		_, err := verify(t.Context(), t, c, nil, Server{Name: "c1", Client: c}, Server{Name: "c2", Client: c})
		testenv.WantError(t, err, "checks failed: logs, exec\nlogs: through c1 to b: ", "; through c2 to b: ", "\nexec: through c1 to b: ")
		if strings.Contains(err.Error(), "to a") || strings.Count(err.Error(), "makes the ClusterRoleBinding kubeadm:apiserver-kubelet-client") != 2 {
			t.Error(err)
		}
	})
	t.Run("stops at a server that exits", func(t *testing.T) {
		standIn(t, c, func(*corev1.Pod, corev1.Container) corev1.ContainerState { return exited(127, "httpd: not found") })
		checks, err := verify(t.Context(), t, c, nil)
		testenv.WantError(t, err, "pods start")
		testenv.WantError(t, errors.New(checks), "pods start: ", "status 127", "httpd: not found")
	})
	t.Run("sweeps up after a killed run, but not a live one", func(t *testing.T) { sweepsUp(t, c) })
	t.Run("cleans up when interrupted", func(t *testing.T) {
		standIn(t, c, func(*corev1.Pod, corev1.Container) corev1.ContainerState {
			return waiting("ImagePullBackOff").ContainerStatuses[0].State
		})
		ctx, interrupt := context.WithTimeout(t.Context(), long)
		defer interrupt()
		checks, err := verify(ctx, t, c, engine.Aside(func(note string) {
			if strings.Contains(note, "server on b: ImagePullBackOff") {
				interrupt()
			}
		}))
		if !errors.Is(err, context.Canceled) || checks != "" {
			t.Errorf("%v\n%s", err, checks)
		}
	})
}

func sweepsUp(t *testing.T, c *Client) {
	must((&verifier{api: c, namespace: "other-run"}).prepare(t.Context()))(t)
	for _, stale := range []time.Duration{verifyLife, 0} {
		testenv.Must(t, (&verifier{api: c, namespace: "this-run"}).clean(t.Context(), stale))
		for name, want := range map[string]bool{"other-run": stale == 0, "kube-node-lease": false} {
			if n := must(c.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{}))(t); (n.DeletionTimestamp != nil) != want {
				t.Errorf("past %s, %s is %s", stale, name, n.Status.Phase)
			}
		}
	}
}

func TestSampleSpreadsOverReadyNodes(t *testing.T) {
	nodes := map[string]Node{}
	for i := range 100 {
		nodes[fmt.Sprintf("n%02d", i)] = Node{Ready: i > 0}
	}
	picked := sample(nodes)
	if len(slices.Compact(slices.Clone(picked))) != verifySample || picked[0] != "n01" || picked[verifySample-1] != "n99" {
		t.Errorf("picked %v", picked)
	}
}

// The pods' own commands run here, with only busybox on PATH, and with paths and ports moved.
func TestScriptsInBusybox(t *testing.T) {
	busybox, bin := testenv.Program(t, "busybox"), t.TempDir()
	for _, applet := range []string{"sh", "httpd", "wget", "timeout", "date", "sleep"} {
		testenv.Must(t, os.Symlink(busybox, filepath.Join(bin, applet)))
	}
	command := func(container corev1.Container) []string {
		args := slices.Clone(container.Command)
		args[0], args[2] = filepath.Join(bin, "sh"), strings.ReplaceAll(args[2], "$$", "$")
		return args
	}
	v := &verifier{namespace: "space"}
	run := func(seconds string, targets ...string) (string, error) {
		args := command(v.client("client-1", "a", []probe{{targets: targets}}).Spec.Containers[0])
		args[4], args[5] = filepath.Join(t.TempDir(), "report"), seconds
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = []string{"PATH=" + bin}
		err := cmd.Run()
		message, _ := os.ReadFile(args[4])
		return string(message), err
	}

	address := cplane.FreeAddress(t)
	page := func(name string) string { return "http://" + address + "/" + name }
	refused, err := run("0", "a="+page("server-1"))
	testenv.WantError(t, err, "exit status 1")
	testenv.WantError(t, errors.New(refused), "a: wget: can't connect")

	early := background(func() error {
		_, err := run("180", "a="+page("server-1"), "service="+page("space"))
		return err
	})
	server := command(v.server("server-1", "a").Spec.Containers[0])
	server[4], server[5] = t.TempDir(), address
	cplane.Run(t, "env", append([]string{"-i", "PATH=" + bin}, server...)...)
	testenv.Must(t, <-early)
	large := must(exec.CommandContext(t.Context(), filepath.Join(bin, "wget"), "-qO-", page("server-1"+largeSuffix)).Output())(t)
	if len(large) < 64<<10 {
		t.Errorf("the large page has %d bytes", len(large))
	}

	mute := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer mute.Close()
	message, err := run("0", "good="+page("server-1"), "wrong="+page("server-2"), "mute=http://"+mute.Addr().String()+"/")
	testenv.WantError(t, err, "exit status 1")
	if want := "wrong: wget: server returned error: HTTP/1.1 404 Not Found; mute: no answer within 3 s\n"; message != want {
		t.Errorf("got %q, want %q", message, want)
	}
}
