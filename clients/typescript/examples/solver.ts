// An agent under test that can add, and otherwise picks the first option.
//
//     node dist/examples/solver.js [PORT]

import { v1 } from "hardbank";
import { createServer } from "nice-grpc";

const solver: v1.SolverServiceImplementation = {
  // What this throws is an error, never a wrong answer. An empty response declines.
  async answer({ question }) {
    const sum = /(\d+) \+ (\d+)/.exec(question);
    return { answer: sum ? String(Number(sum[1]) + Number(sum[2])) : "A" };
  },
};

const server = createServer();
server.add(v1.SolverDefinition, solver);
const port = await server.listen(`127.0.0.1:${process.argv[2] ?? 8800}`);
console.error(`Serving. The solver is grpc://127.0.0.1:${port}`);
