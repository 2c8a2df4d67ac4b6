# In this folder: holdall plan run plan.yaml --tools tools.py --model PROVIDER:NAME
goal: Settle the return of order 12.
phases:
  - phase: decide
    summary: the decision, and the clause that it rests on
    steps:
      - step: check_order
        task: Decide between a replacement, a refund and a refusal.
        requires:
          - {type: artefact, id: order_12, max_tokens: 1500}
          - {type: tool_result, id: stock_lookup, freshness: current}
          - {type: policy, id: returns_v2, pinned: true}
        excludes: [chat_history_older_than_phase]
  - phase: answer
    summary: false
    steps:
      - step: write_reply
        task: Write to the customer, in at most 100 words.
        excludes: ["/files/order_*"]  # the order has internal notes
        produces: /files/reply.md
