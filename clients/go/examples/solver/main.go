// An agent under test that can add, and otherwise picks the first option.
//
//	bin/solver [PORT]
package main

import (
	"context"
	"log"
	"net"
	"os"
	"regexp"
	"strconv"

	"google.golang.org/grpc"

	v1 "hardbank/v1"
)

var sum = regexp.MustCompile(`(\d{1,9}) \+ (\d{1,9})`)

type solver struct{ v1.UnimplementedSolverServer }

// An error from Answer is never counted as a wrong answer. An empty response declines.
func (solver) Answer(_ context.Context, request *v1.AnswerRequest) (*v1.AnswerResponse, error) {
	if found := sum.FindStringSubmatch(request.Question); found != nil {
		a, _ := strconv.Atoi(found[1])
		b, _ := strconv.Atoi(found[2])
		return &v1.AnswerResponse{Answer: strconv.Itoa(a + b)}, nil
	}
	return &v1.AnswerResponse{Answer: "A"}, nil
}

func main() {
	log.SetFlags(0)
	port := "8800"
	if len(os.Args) > 1 {
		port = os.Args[1]
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	v1.RegisterSolverServer(server, solver{})
	log.Printf("Serving. The solver is grpc://%s", listener.Addr())
	log.Fatal(server.Serve(listener))
}
