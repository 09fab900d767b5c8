# The agent loop that the rows of `write_dataset()` name. See verl_grpo.py.
- name: netarena
  _target_: netarena_gym.training.verl_loop.NetArenaAgentLoop
  max_reply_tokens: 1024
