package addon

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

func secretsStayOut(w *fixture) {
	const planted, number = "planted-value", "918273645"
	var output []string
	plan := func(addons string) {
		p := w.plan(addons)
		encoded, err := json.Marshal([]any{p.Changes, p.Identities()})
		w.must(err)
		output = append(output, string(encoded), fmt.Sprint(w.run(w.t.Context(), p)))
	}
	refuse := func(addons, want string) {
		output = append(output, w.refuses(addons, want), fmt.Sprint(w.run(w.t.Context(), w.firstPlan(addons))))
	}
	secret := func(value string) string {
		return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: keys}\nstringData: {key: " + value + "}\n"
	}
	w.write("app.yaml", secret(planted+"-1, dropped: "+planted))
	plan(oneAddon)
	w.write("app.yaml", secret(planted+"-2"))
	plan(oneAddon)
	w.has(output[2], "differs at data.dropped, data.key")
	w.same(w.field("/api/v1/namespaces/default/secrets/keys", "data"), "map[key:"+base64.StdEncoding.EncodeToString([]byte(planted+"-2"))+"]")
	w.apply("")

	w.chart("web", "1.0.0", secret("{{ .Values.key }} ")+`{{ with .Values.fail }}{{ fail (print "bad: " .) }}{{ end }}`+"\n"+
		configMap("c", "a: {{ .Values.number | default `x` }} ")+configMap("d", " {{ .Values.name | default `x` }}: b"))
	w.pack("web")
	address, _ := w.serveRepository()
	file := func(address, values string) string {
		return fmt.Sprintf("web: {helm: {chart: web, repo: %q, version: 1.0.0, values: {key: %s, %s}}}", address, planted, values)
	}
	plan(file(address, ""))
	refuse(file(address, "fail: "+planted+"-3"), "bad: [redacted]")
	refuse(file(address, "number: '"+number+"'"), "expected string")
	refuse(file(address, "name: "+planted+" 4"), "Invalid value")
	refuse(file(address+"/missing", ""), "404")
	refuse(file(strings.Replace(address, "@127", "x@127", 1)+"/2", ""), "401")
	refuse(file(address[:strings.LastIndex(address, "@")+1]+strings.TrimPrefix(w.config().Host, "https://"), ""), "connection refused")

	output = append(output, w.field("/api/v1/namespaces/kube-system/secrets/strake.addon.web", "data"))
	all := strings.Join(append(output, w.notes...), "\n")
	for _, leak := range []string{planted, number, "nted-passw0rd", base64.StdEncoding.EncodeToString([]byte(planted))[:16]} {
		if strings.Contains(all, leak) {
			w.t.Errorf("%s is in:\n%s", leak, all)
		}
	}
}
