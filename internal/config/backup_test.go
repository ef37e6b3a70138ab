package config

import "testing"

func TestMistakesInScheduledBackups(t *testing.T) {
	const (
		recipients = "recipients: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]"
		daily      = `backup: {schedule: "0 3 * * *", ` + recipients
	)
	for _, test := range [][2]string{
		{`backup: {schedule: »"0 3 * *", ` + recipients + "}", "five fields"},
		{`backup: {schedule: »"TZ=UTC 3 * * *", ` + recipients + "}", "five fields"},
		{`backup: {schedule: »"0 24 * * *", ` + recipients + "}", "above maximum (23)"},
		{`backup: {schedule: »"0 3 30 2 *", ` + recipients + "}", "no such day"},
		{`backup: {»schedule: "0 3 * * *"}`, "backup.recipients"},
		{"backup: {»keep: 3}", "add a schedule"},
		{daily + ", keep: »0}", "1 or more"},
		{daily + ", folder: »backups}", "absolute"},
		{daily + ", folder: »/srv/100%}", "only letters"},
		{daily + ", folder: »/var/lib/etcd/backups}", "does not last"},
		{daily + ", »folder: /srv, s3: {bucket: acme, region: eu-west-1}}", "one of the two"},
		{daily + `, s3: {bucket: acme, region: eu-west-1, prefix: »"a/*"}}`, "only letters"},
		{daily + ", »s3: {bucket: acme, region: eu-west-1, prefix: strake/backups}}\nstate: {s3: {bucket: acme, region: eu-west-1}}", "overlaps"},
		{daily + ", »s3: {bucket: acme, region: eu-west-1, prefix: /}}\nstate: {s3: {bucket: acme, region: eu-west-1}}", "overlaps"},
	} {
		t.Run(test[1], func(t *testing.T) { expect(t, test[0], test[1]) })
	}
}
