# Give verl: actor_rollout_ref.rollout.agent.agent_loop_config_path=THIS_FILE
# A dataset row: {"agent_name": "maskworld", "prompt": [...], "extra_info": {"seed": 7}}
- name: maskworld
  _target_: maskworld.adapters.verl.AgentLoop
  url: ${oc.env:MASKWORLD_URL}
  settings: {world: household, max_steps: 30, shaping: 0.5}
