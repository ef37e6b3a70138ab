package drift

import (
	"strings"
	"testing"
)

const kubeadmsCorefile = `.:53 {
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa {
       pods insecure
    }
    forward . /etc/resolv.conf
}
`

func TestACorefileChangesOnlyIfItDoesNotWork(t *testing.T) {
	edited := func(old, text string) string { return strings.Replace(kubeadmsCorefile, old, text, 1) }
	const stub, serves = "corp.example:53 {\n    forward . 192.0.2.53\n}\n", "it does not serve cluster.local"
	noPlugin := edited("kubernetes cluster.local in-addr.arpa {\n       pods insecure\n    }", "log")
	for name, c := range map[string]struct{ text, problem, stays string }{
		"kubeadm's":        {text: kubeadmsCorefile},
		"a stub domain":    {text: stub + kubeadmsCorefile},
		"another upstream": {text: edited("/etc/resolv.conf", "192.0.2.53 # not {")},
		"braces in quotes": {text: edited("ready", "ready\n    template IN A a.example {\n answer \"{{ .Name }} 60 IN A 192.0.2.1 }\"\n}")},
		"several zones":    {text: edited(".:53", "a.example,\ndns://Cluster.Local.:53")},
		"a snippet":        {text: "(k) {\n kubernetes\n}\n" + strings.Replace(noPlugin, "log", "import k", 1)},
		"an imported file": {text: strings.Replace(noPlugin, "log", "import custom/*", 1)},
		"no plugin":        {noPlugin + stub, serves, stub},
		"a comment":        {edited("kubernetes cluster.local in-addr.arpa {\n       pods insecure\n    }", "# kubernetes cluster.local"), serves, "# kubernetes"},
		"another domain":   {edited("cluster.local", "mycluster.local") + stub, serves, stub},
		"another port":     {edited(":53", ":5353"), serves, ".:5353"},
		"only a stub":      {stub, serves, stub},
		"a closer block":   {kubeadmsCorefile + "local { whoami }\n", serves, "whoami"},
		"no probe":         {edited("ready", "log"), "it lacks the plugin ready", "log"},
		"an open brace":    {kubeadmsCorefile + "a {", "it is empty or cannot be read", ""},
		"a word":           {"broken", "it is empty or cannot be read", ""},
		"nothing":          {"", "it is empty or cannot be read", ""},
	} {
		repaired, problem := repairCorefile(c.text, kubeadmsCorefile)
		if problem != c.problem || (problem == "") != (repaired == c.text) || !strings.Contains(repaired, c.stays) {
			t.Errorf("%s: the problem is %q, and the repair\n%s", name, problem, repaired)
		}
		if _, problem := repairCorefile(repaired, kubeadmsCorefile); problem != "" {
			t.Errorf("%s: after the repair, %s:\n%s", name, problem, repaired)
		}
	}
}
