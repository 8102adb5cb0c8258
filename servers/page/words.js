// Everything that the page says, in English and Chinese.

const WORDS = {
  otherLanguage: ["中文", "English"],
  dark: ["Dark", "深色"],
  light: ["Light", "浅色"],
  threads: ["Threads", "对话列表"],
  newThread: ["New thread", "新对话"],
  search: ["Search threads", "搜索对话"],
  noThreads: ["No threads yet", "还没有对话"],
  noMatch: ["Nothing found", "没有找到"],
  more: ["Show more", "显示更多"],
  untitled: ["Untitled", "未命名"],
  welcome: ["What shall we work on?", "今天要做点什么？"],
  promise: ["Pawl asks before it changes anything. Stop or leave whenever you like.", "Pawl 动手之前会先问你。你可以随时停止或离开。"],
  message: ["Message", "消息"],
  prompt: ["Give Pawl a task", "给 Pawl 一个任务"],
  promptInstead: ["Or send a new message instead", "或者改发一条新消息"],
  send: ["Send", "发送"],
  stop: ["Stop", "停止"],
  resume: ["Resume", "继续"],
  earlier: ["Show earlier messages", "显示更早的消息"],
  reasoning: ["Reasoning", "思考过程"],
  note: ["Pawl's note to the model", "Pawl 给模型的提示"],
  copy: ["Copy", "复制"],
  copied: ["Copied", "已复制"],
  image: ["Image", "图片"],
  working: ["Working…", "正在处理…"],
  elsewhere: ["Running somewhere else…", "正在别处运行…"],
  paused: ["Waiting for you.", "等你决定。"],
  stopped: ["Stopped. What had finished is kept.", "已停止，完成的部分都已保存。"],
  limit: ["Stopped before the task was finished.", "任务还没做完就停下了。"],
  broken: ["The run failed.", "运行失败。"],
  retrying: ["Trying the model again:", "正在重试模型："],
  compacted: ["Earlier turns were shortened to fit the model's context.", "为适应模型的上下文，较早的内容已被压缩。"],
  offline: ["The server cannot be reached. Trying again…", "连不上服务器，正在重试…"],
  pending: ["No result yet", "尚无结果"],
  running: ["Running", "运行中"],
  waiting: ["Waiting", "待处理"],
  done: ["Done", "完成"],
  failed: ["Failed", "失败"],
  declined: ["Declined", "已拒绝"],
  skipped: ["Skipped", "已跳过"],
  unknown: ["Outcome unknown", "结果不明"],
  edited: ["Edited", "已修改"],
  uncertain: ["Outcome unknown", "结果不明"],
  approval: ["Approval needed", "需要批准"],
  question: ["Pawl has a question", "Pawl 有个问题"],
  arguments: ["Arguments", "参数"],
  approve: ["Approve", "批准"],
  approveAll: ["Approve all", "全部批准"],
  draftsCount: ["The edits and rejections that you entered above apply.", "你在上面填写的修改和拒绝会照样生效。"],
  edit: ["Edit", "修改"],
  approveEdited: ["Approve with changes", "按修改批准"],
  reject: ["Reject", "拒绝"],
  reason: ["Reason (optional)", "原因（可不填）"],
  cancel: ["Cancel", "取消"],
  yourAnswer: ["Your answer", "你的回答"],
  answer: ["Answer", "回答"],
  decline: ["Skip", "跳过"],
  runAgain: ["Run again", "再运行一次"],
  leave: ["Do not run again", "不再运行"],
  notJson: ["This must be valid JSON.", "这里必须是有效的 JSON。"],
  trace: ["Trace", "追踪"],
  noTrace: ["Nothing has been traced yet.", "还没有追踪记录。"],
  modelCalls: ["Model calls", "模型调用"],
  toolCalls: ["Tool calls", "工具调用"],
  tokens: ["Tokens", "Token 数"],
  activeTime: ["Time at work", "运行用时"],
  allow: ["Allow", "允许"],
  ask: ["Ask", "询问"],
  forbid: ["Forbid", "禁止"],
  respond: ["Answer", "回答"],
  close: ["Close", "关闭"],
  token: ["Token", "令牌"],
  tokenNeeded: ["Enter your token", "请输入令牌"],
  tokenHint: ["It is in the link that the server printed when it started.", "令牌就在服务器启动时打印的链接里。"],
  tokenWrong: ["The server did not accept that token. A restart may have changed it.", "服务器不接受这个令牌，它可能在重启后变了。"],
  signIn: ["Continue", "进入"],
};

// The server explains a request in English. These are its usual reasons; any other is shown as it came.
const REASONS = [
  [/^It changes (.+)\.$/, "它会修改 $1。"],
  [/^It runs a command\.$/, "它会运行一条命令。"],
  [/^It runs outside the sandbox, with all your rights\.$/, "它会在沙箱之外运行，拥有你的全部权限。"],
  [/^It is not marked read-only\.$/, "这个工具没有标记为只读。"],
  [/^It is a tool of an MCP server\.$/, "这是 MCP 服务器提供的工具。"],
  [/^The model composed this address itself\.$/, "这个地址是模型自己拼出来的。"],
  [/^Your rule (.+) says to ask\.$/, "你的规则 $1 要求先询问。"],
  [/^This call started before and left no result.*/, "这次调用之前启动过，但没有留下结果，无法确定是否已经生效。"],
  [/^This call already ran.*/, "这次调用已经运行过。如果不再运行，就沿用之前的结果。"],
];

const isChinese = (localStorage.getItem("pawl.language") ?? navigator.language).startsWith("zh");
export const language = isChinese ? "zh-CN" : "en";
export const words = Object.fromEntries(Object.entries(WORDS).map(([key, both]) => [key, both[Number(isChinese)]]));

export function translatedReason(reason) {
  const known = isChinese && REASONS.find(([pattern]) => pattern.test(reason));
  return known ? reason.replace(...known) : reason;
}

export function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}
