package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/wait"
)

// kubeletTimeout outlasts the 30 s after which an API server gives up dialling a kubelet, so that it can say why.
const kubeletTimeout = 35 * time.Second

// checkKubelets reads a log and runs a command in each of the pods, through each API server.
func (v *verifier) checkKubelets(ctx context.Context, servers []Server, pods []*corev1.Pod) []Check {
	detail := fmt.Sprintf("through %d API servers", len(servers))
	if len(servers) == 1 {
		detail = "through " + servers[0].Name
	}
	checks := []Check{{Name: "logs", Detail: detail}, {Name: "exec", Detail: detail}}
	asks := []func(ctx context.Context, client *Client, pod string) (string, error){
		func(ctx context.Context, client *Client, pod string) (string, error) {
			result := client.CoreV1().Pods(v.namespace).GetLogs(pod, &corev1.PodLogOptions{}).Do(ctx)
			// Only Error has the server's message.
			log, _ := result.Raw()
			return string(log), result.Error()
		},
		func(ctx context.Context, client *Client, pod string) (string, error) {
			return client.exec(ctx, v.namespace, pod, "sh", "-c", "echo "+pod)
		},
	}
	v.step.Note("reading logs and running commands")
	var checking sync.WaitGroup
	for i, ask := range asks {
		checking.Go(func() { checks[i].Err = v.askAll(ctx, servers, pods, ask) })
	}
	checking.Wait()
	return checks
}

// askAll expects each pod's name in what ask returns for it.
func (v *verifier) askAll(ctx context.Context, servers []Server, pods []*corev1.Pod, ask func(context.Context, *Client, string) (string, error)) error {
	problems := make([]string, len(servers)*len(pods))
	var asking sync.WaitGroup
	for i, server := range servers {
		for j, pod := range pods {
			asking.Go(func() {
				// A pod's first line, and a new kubelet's certificate, take a moment to arrive.
				giveUp := time.Now().Add(v.api.patience)
				err := wait.Until(ctx, 2*kubeletTimeout, listInterval, func(ctx context.Context) error {
					ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
					defer cancel()
					output, err := ask(ctx, server.Client, pod.Name)
					if err == nil && !slices.Contains(strings.Fields(output), pod.Name) {
						err = fmt.Errorf("got %.80q, and not the pod's name", output)
					}
					if err != nil && time.Now().After(giveUp) {
						return wait.Final(err)
					}
					return err
				})
				if err != nil {
					problems[i*len(pods)+j] = fmt.Sprintf("through %s to %s: %v", server.Name, pod.Spec.NodeName, err)
				}
			})
		}
	}
	asking.Wait()
	problems = slices.DeleteFunc(problems, func(problem string) bool { return problem == "" })
	if len(problems) == 0 {
		return nil
	}
	return withCause(missing(problems), kubeletCause(problems[0]))
}

// kubeletCause guesses from an API server's error why it cannot reach a kubelet.
func kubeletCause(problem string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(problem, word) })
	}
	switch {
	case has("resource=nodes"):
		return "the API server has no rights to kubelets; `strake apply` makes the ClusterRoleBinding " + KubeletBinding
	case has("tls: internal error"):
		return "the kubelet has no serving certificate, since its request is not approved; `journalctl -u strake-approver` on a control plane says why"
	case has("x509:", "Unauthorized", "provide credentials"):
		return "a certificate between the API server and the kubelet is not trusted, or has expired; see `strake certs`"
	case has(":10250", "error dialing backend"):
		return "a firewall between the control plane and the node blocks TCP port 10250, or the kubelet is down"
	case has("connection refused", "connect failed"):
		return "that API server is down; see `strake status`"
	}
	return ""
}

func withCause(err error, cause string) error {
	if err == nil || cause == "" {
		return err
	}
	return fmt.Errorf("%w. Likely cause: %s", err, cause)
}
