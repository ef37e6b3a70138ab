package support

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	requestTimeout = 30 * time.Second
	largestAnswer  = 64 << 20
	listLimit      = 1000
	mostLogs       = 200
	logLines       = 1000
	systemPods     = "/api/v1/namespaces/kube-system/pods"
)

// lists is all that is listed. Events about users' workloads are not among them, since they may quote what a probe printed.
var lists = map[string]string{
	"nodes":                    "/api/v1/nodes?",
	"node-events":              "/api/v1/events?fieldSelector=involvedObject.kind%3DNode&",
	"kube-system/events":       "/api/v1/namespaces/kube-system/events?",
	"kube-system/pods":         systemPods + "?",
	"kube-system/services":     "/api/v1/namespaces/kube-system/services?",
	"kube-system/daemonsets":   "/apis/apps/v1/namespaces/kube-system/daemonsets?",
	"kube-system/deployments":  "/apis/apps/v1/namespaces/kube-system/deployments?",
	"kube-system/statefulsets": "/apis/apps/v1/namespaces/kube-system/statefulsets?",
}

// Opener makes one GET of the API.
type Opener func(ctx context.Context, uri string) (io.ReadCloser, error)

func (open Opener) read(ctx context.Context, uri string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := open(ctx, uri)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, largestAnswer+1))
	if len(data) > largestAnswer {
		return nil, fmt.Errorf("it is larger than %d MiB", largestAnswer>>20)
	}
	return data, err
}

// AddAPI adds the Nodes, and kube-system's workloads, events and logs. The logs of pods on nodes come before other pods'.
func (a *Archive) AddAPI(ctx context.Context, open Opener, nodes []string) {
	var group errgroup.Group
	group.SetLimit(8)
	get := func(name, uri string, add func(name string, data []byte)) {
		group.Go(func() error {
			if data, err := open.read(ctx, uri); err != nil {
				a.Lacks("api/"+name, err)
			} else {
				add("api/"+name, data)
			}
			return nil
		})
	}
	addText := func(name string, data []byte) { a.AddText(name, string(data)) }
	get("version.json", "/version", addText)
	get("readyz.txt", "/readyz?verbose", addText)
	var pods corev1.PodList
	for name, uri := range lists {
		get(name+".json", fmt.Sprintf("%slimit=%d", uri, listLimit), func(name string, data []byte) {
			a.addObject(name, data)
			var list struct{ Metadata metav1.ListMeta }
			if json.Unmarshal(data, &list) == nil && list.Metadata.Continue != "" {
				a.Lacks(name, fmt.Errorf("only the first %d are here", listLimit))
			}
			if strings.HasPrefix(uri, systemPods) {
				_ = json.Unmarshal(data, &pods) // addObject has reported what cannot be decoded.
			}
		})
	}
	_ = group.Wait() // Failures are in the archive.

	logs := a.chooseLogs(pods.Items, nodes)
	if len(logs) > mostLogs {
		a.Lacks("api/kube-system/logs", fmt.Errorf("only %d of %d are here", mostLogs, len(logs)))
	}
	for _, log := range logs[:min(len(logs), mostLogs)] {
		get(log.name, log.uri, addText)
	}
	_ = group.Wait()
}

type podLog struct{ name, uri string }

func (a *Archive) chooseLogs(pods []corev1.Pod, nodes []string) []podLog {
	var first, others []podLog
	for _, pod := range pods {
		// A static pod's log comes from its node, unless a platform runs that.
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static && nodes != nil {
			continue
		}
		if pod.Status.Phase != corev1.PodRunning || slices.Contains(nodes, pod.Spec.NodeName) || slices.ContainsFunc(
			pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return !status.Ready }) {
			first = append(first, a.logsOf(pod)...)
		} else {
			others = append(others, a.logsOf(pod)...)
		}
	}
	return append(first, others...)
}

func (a *Archive) logsOf(pod corev1.Pod) (logs []podLog) {
	folder := "kube-system/logs/" + pod.Name
	if usesSecret(pod.Spec) {
		a.Lacks("api/"+folder, errors.New("the pod is given a Secret, whose value is never read and so could not be masked"))
		return nil
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		uri := fmt.Sprintf("%s/%s/log?container=%s&timestamps=true&tailLines=%d", systemPods, url.PathEscape(pod.Name), url.QueryEscape(status.Name), logLines)
		if status.State.Waiting == nil {
			logs = append(logs, podLog{folder + "/" + status.Name + ".log", uri})
		}
		if status.LastTerminationState.Terminated != nil {
			logs = append(logs, podLog{folder + "/" + status.Name + ".previous.log", uri + "&previous=true"})
		}
	}
	return logs
}

// usesSecret judges the whole pod, since its containers can pass a value on to each other.
func usesSecret(spec corev1.PodSpec) bool {
	for _, volume := range spec.Volumes {
		projected := volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.Secret != nil })
		if volume.Secret != nil || volume.CSI != nil || projected {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil }) ||
			slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil })
	})
}
