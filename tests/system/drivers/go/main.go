// Runs a statement through the drivers of Grafana's PostgreSQL data source, and prints its columns'
// types and its rows as JSON.
//
// Usage: query postgres|pgx URL STATEMENT [PARAMETER...], each parameter being JSON.
package main

import (
	"database/sql"
	"encoding/json"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	db := must(sql.Open(os.Args[1], os.Args[2]))
	check(db.Ping())
	parameters := make([]any, len(os.Args)-4)
	for at, text := range os.Args[4:] {
		check(json.Unmarshal([]byte(text), &parameters[at]))
	}
	rows := must(db.Query(os.Args[3], parameters...))
	columns, types := must(rows.ColumnTypes()), map[string]string{}
	for _, column := range columns {
		types[column.Name()] = column.DatabaseTypeName()
	}
	all := []map[string]any{}
	for rows.Next() {
		places := make([]any, len(columns))
		for at := range places {
			places[at] = new(any)
		}
		check(rows.Scan(places...))
		row := map[string]any{}
		for at, place := range places {
			value := *place.(*any)
			if bytes, ok := value.([]byte); ok {
				value = string(bytes)
			}
			row[columns[at].Name()] = value
		}
		all = append(all, row)
	}
	check(rows.Err())
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{"types": types, "rows": all}))
}
